# A CRD trusts the webhook through this annotation:
#   cert-manager.io/inject-ca-from: restow-webhook/restow-webhook
#
# The serving certificate comes from a long-lived authority, so renewing it leaves caBundle as it is.
# A self-signed one would fail every read between its injection and its arrival in the pods.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: restow-webhook-root
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: restow-webhook-ca
spec:
  isCA: true
  commonName: restow-webhook-ca
  secretName: restow-webhook-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: restow-webhook-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: restow-webhook
spec:
  ca: {secretName: restow-webhook-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: restow-webhook
spec:
  dnsNames: [restow-webhook.restow-webhook.svc]
  secretName: restow-webhook-tls
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {name: restow-webhook}
