apiVersion: v2
name: restow
description: Retire old versions of CRDs without losing data or breaking a client
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
