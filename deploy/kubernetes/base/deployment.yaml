apiVersion: apps/v1
kind: Deployment
metadata:
  name: probewall
spec:
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: probewall
      initContainers:
        - name: migrate
          image: probewall
          command: [probewall, migrate]
          envFrom: &settings
            - configMapRef:
                name: probewall
          # Without these a replica would keep accounts or history to itself.
          env: &stores
            - name: PROBEWALL_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: probewall, key: probewall_database_url}
            - name: PROBEWALL_REDIS_URL
              valueFrom:
                secretKeyRef: {name: probewall, key: probewall_redis_url}
            - name: PROBEWALL_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: probewall, key: probewall_admin_token}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts: &mounts
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      containers:
        - name: api
          image: probewall
          envFrom: *settings
          env: *stores
          ports:
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: "2", memory: 3Gi}
            limits: {memory: 5Gi}
          # The port opens once the model is downloaded, exported and warm.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 8
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          securityContext: *confined
          volumeMounts: *mounts
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: secrets
          secret: {secretName: probewall}
