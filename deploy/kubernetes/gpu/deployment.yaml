apiVersion: apps/v1
kind: Deployment
metadata:
  name: probewall
  annotations:
    image-form: gpu
spec:
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: api
          resources:
            requests: {cpu: "8", memory: 8Gi}
            limits: {memory: 12Gi, nvidia.com/gpu: 1}
