"""These names have moved."""

from restow.migrate.by_rules.trial import showing_all as showing_all
