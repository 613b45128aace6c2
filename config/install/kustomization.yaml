# The CRDs (config/crd) and the Namespace (config/namespace.yaml) are left out on purpose:
# deleting what is listed here must not delete bindings, ledgers or OpenTofu's state.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - hawser.yaml
