apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
configMapGenerator:
  - name: probewall
    behavior: merge
    literals: [PROBEWALL_DEVICE=cuda, PROBEWALL_THREADS=8]
patches:
  - path: deployment.yaml
# Appends -gpu to the base's image. An `images` entry would stop matching once the base renames it.
replacements:
  - source: {kind: Deployment, name: probewall, fieldPath: metadata.annotations.image-form}
    targets:
      - select: {kind: Deployment, name: probewall}
        fieldPaths:
          - spec.template.spec.containers.*.image
          - spec.template.spec.initContainers.*.image
        options: {delimiter: "-", index: 1000} # An index past the last part appends.
