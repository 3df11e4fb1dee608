from restow.rules.places import ABSENT as ABSENT
