"""These names have moved."""

from restow.migrate.by_rules.summary import Moves as Moves
