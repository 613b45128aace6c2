{{- if .Values.crds.install }}
{{- /* They are templates since Helm never upgrades a crds folder, and kept since deleting one deletes every binding or ledger. */}}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- $_ := set $crd.metadata.annotations "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
