"""These names have moved."""

from restow.engine.failures import refusal as refusal
