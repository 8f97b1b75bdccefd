apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - server.yaml
  - sandboxes.yaml
images:
  - name: reinsman
    # Where you pushed the image that ../Dockerfile builds.
    newName: registry.example.com/reinsman
    newTag: "1"
