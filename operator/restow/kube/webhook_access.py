"""Reaches a CRD's conversion webhook from outside its cluster."""

from restow.kube.conversion_webhook import reach

__all__ = ["reach"]
