# First: kubectl create secret generic minutely --from-literal=token="$(openssl rand -hex 32)"
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shop
spec:
  # Each replica would have jobs of its own. To share them, set MINUTELY_DATABASE.
  replicas: 1
  serviceName: shop
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      # The grace, 5 s from TERM to KILL, and time to store the results.
      terminationGracePeriodSeconds: 40
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: shop # Your application. It calls http://127.0.0.1:9092 with the token.
          image: shop:local
          env:
            - name: MINUTELY_TOKEN
              valueFrom:
                secretKeyRef: {name: minutely, key: token}
        - name: minutely
          image: minutely:local # Built from this project's Dockerfile.
          env:
            - name: MINUTELY_TOKEN
              valueFrom:
                secretKeyRef: {name: minutely, key: token}
            - {name: MINUTELY_GRACE, value: 25s}
          # The image listens on the pod's address, which this probe needs. It is patient, because
          # /healthz also fails during a database outage, which a restart would not mend.
          livenessProbe:
            httpGet: {path: /healthz, port: 9092}
            periodSeconds: 30
            failureThreshold: 20
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
