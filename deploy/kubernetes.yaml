# For Kubernetes 1.29 or later. First:
#   docker build -t minutely:local .
#   docker build -t shop:local -f deploy/shop.Dockerfile deploy
#   kubectl create secret generic minutely --from-literal=minutely_token="$(openssl rand -hex 32)"
#   kubectl create secret generic shop \
#     --from-literal=app_token="$(openssl rand -hex 32)" \
#     --from-literal=signing_key="whsec_$(openssl rand -base64 32)"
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
      # Kubernetes stops the app first and the sidecar second, both within this period. It covers
      # the app's stop, minutely's grace, 5 s from TERM to KILL, and time to store the results.
      terminationGracePeriodSeconds: 40
      # Otherwise a Service named minutely would add MINUTELY_ variables of its own.
      enableServiceLinks: false
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: shop # Your application. This one schedules calls to itself.
          image: shop:local
          env:
            - {name: MINUTELY_URL, value: "http://127.0.0.1:9092"}
            - {name: SHOP_URL, value: "http://127.0.0.1:8000"}
            - {name: SECRETS, value: /run/secrets/shop}
          volumeMounts: # The app never gets the token that can run commands.
            - {name: secrets, mountPath: /run/secrets/shop, readOnly: true}
      initContainers:
        - name: minutely
          image: minutely:local # Built from this project's Dockerfile.
          restartPolicy: Always # This makes it a sidecar: the app starts once it is healthy.
          env:
            - {name: MINUTELY_TOKEN_FILE, value: /run/secrets/minutely/minutely_token}
            - {name: MINUTELY_APP_TOKEN_FILE, value: /run/secrets/shop/app_token}
            - {name: MINUTELY_APP_URL, value: "http://127.0.0.1:8000/tasks"}
            - {name: MINUTELY_SIGNING_KEY_FILE, value: /run/secrets/shop/signing_key}
            - {name: MINUTELY_GRACE, value: 25s}
          # The image listens on the pod's address, which the probes need.
          startupProbe:
            httpGet: {path: /healthz, port: 9092}
            periodSeconds: 1
            failureThreshold: 120
          # The probe is patient, because /healthz also fails during a database outage, which a
          # restart would not mend.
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
            - {name: secrets, mountPath: /run/secrets/shop, readOnly: true}
            - {name: token, mountPath: /run/secrets/minutely, readOnly: true}
      volumes:
        - name: token
          secret: {secretName: minutely}
        - name: secrets
          secret: {secretName: shop}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
