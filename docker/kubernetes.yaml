# An example. It expects Kafka and Redis, the two images in your registry, a secret `deadpan-api`,
# and a volume `deadpan-models` that holds what `deadpan export default --device gpu` wrote.
apiVersion: v1
kind: Service
metadata: { name: triton }
spec:
  # Headless, so that a worker sees every replica and balances its calls over them.
  clusterIP: None
  selector: { app: triton }
  ports: [{ name: grpc, port: 8001 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: triton }
spec:
  replicas: 2
  selector: { matchLabels: { app: triton } }
  template:
    metadata:
      labels: { app: triton }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8002" }
    spec:
      containers:
        - name: triton
          image: deadpan-triton:0.1.0
          args:
            # The entrypoint turns strict readiness off, and hides a model version that fails to load.
            - python3
            - /opt/deadpan/triton_entrypoint.py
            - /models
            - /tmp/served-models
            - tritonserver
            # Workers resolve the name again when a connection closes, which is how they find new replicas.
            - --grpc-max-connection-age=300000
          resources: { limits: { nvidia.com/gpu: 1 } }
          startupProbe: { httpGet: { path: /v2/health/ready, port: 8000 }, failureThreshold: 60 }
          readinessProbe: { httpGet: { path: /v2/health/ready, port: 8000 } }
          livenessProbe: { httpGet: { path: /v2/health/live, port: 8000 } }
          volumeMounts:
            - { name: models, mountPath: /models, readOnly: true }
            - { name: shared-memory, mountPath: /dev/shm }
      volumes:
        - { name: models, persistentVolumeClaim: { claimName: deadpan-models } }
        - { name: shared-memory, emptyDir: { medium: Memory } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: deadpan }
spec:
  replicas: 4
  selector: { matchLabels: { app: deadpan } }
  template:
    metadata:
      labels: { app: deadpan }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      terminationGracePeriodSeconds: 35
      containers:
        - name: worker
          image: deadpan-worker:0.1.0
          env:
            - { name: DEADPAN_BROKERS, value: "kafka:9092" }
            - { name: DEADPAN_TRITON, value: "dns:///triton:8001" }
            - { name: DEADPAN_REDIS, value: "redis://redis:6379/0" }
          resources: { requests: { cpu: 1, memory: 1Gi }, limits: { memory: 3Gi } }
          startupProbe: { httpGet: { path: /healthz, port: 9464 }, failureThreshold: 12 }
          readinessProbe: { httpGet: { path: /readyz, port: 9464 }, timeoutSeconds: 5 }
          livenessProbe: { httpGet: { path: /healthz, port: 9464 }, timeoutSeconds: 5 }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
# A service named `deadpan` would make Kubernetes set a variable that overrides --port.
metadata: { name: deadpan-api }
spec:
  selector: { app: deadpan-api }
  ports: [{ name: http, port: 8080 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: deadpan-api }
spec:
  replicas: 2
  selector: { matchLabels: { app: deadpan-api } }
  template:
    metadata:
      labels: { app: deadpan-api }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8080" }
    spec:
      terminationGracePeriodSeconds: 35
      containers:
        - name: api
          image: deadpan-worker:0.1.0
          args: [serve, --host=0.0.0.0, --port=8080]
          env:
            - { name: DEADPAN_TRITON, value: "dns:///triton:8001" }
            - { name: DEADPAN_REDIS, value: "redis://redis:6379/0" }
            - { name: DEADPAN_API_TOKEN, valueFrom: { secretKeyRef: { name: deadpan-api, key: token } } }
          resources: { requests: { cpu: 1, memory: 1Gi }, limits: { memory: 3Gi } }
          startupProbe: { httpGet: { path: /healthz, port: 8080 }, failureThreshold: 12 }
          readinessProbe: { httpGet: { path: /readyz, port: 8080 }, timeoutSeconds: 5 }
          livenessProbe: { httpGet: { path: /healthz, port: 8080 }, timeoutSeconds: 5 }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
