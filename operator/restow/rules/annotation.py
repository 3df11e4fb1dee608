from restow.rules.kept.annotation import KEPT_PREFIX as KEPT_PREFIX
