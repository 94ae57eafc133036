apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: probewall
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: probewall
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              probewall-client: "true"
      ports:
        - {port: 8000}
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53}
        - {port: 5432}
        - {port: 6379}
        - {port: 443} # The model's download.
