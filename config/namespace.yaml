# It holds the ledgers and OpenTofu's state. Keep it when you uninstall.
apiVersion: v1
kind: Namespace
metadata:
  name: hawser-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
