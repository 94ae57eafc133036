apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: probewall
    includeSelectors: true
resources:
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
  - network-policy.yaml
configMapGenerator:
  - name: probewall
    literals:
      - PROBEWALL_SECRETS_DIR=/secrets
      # Longer than the cluster takes to stop sending requests to a pod.
      - PROBEWALL_DRAIN_SECONDS=10
      - PROBEWALL_THREADS=2
# Set newName to your repository. Give each build a new tag, or `kubectl apply` changes nothing.
images:
  - name: probewall
    newTag: 0.2.0
