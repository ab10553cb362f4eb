# A scheduler and its executors. They need the secrets transship-tls and transship-env. See docs/deploy.md.
apiVersion: v1
kind: ConfigMap
metadata: {name: transship}
data:
  HOME: /tmp
  TRANSSHIP_CLUSTER_CA_FILE: /tls/ca.crt
  TRANSSHIP_CLUSTER_CERT_FILE: /tls/tls.crt
  TRANSSHIP_CLUSTER_KEY_FILE: /tls/tls.key
  TRANSSHIP_LOG_FORMAT: json
---
apiVersion: v1
kind: Service
metadata: {name: transship-scheduler}
spec:
  selector: {app: transship, role: scheduler}
  ports: [{name: grpc, port: 50050}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: transship-scheduler}
spec:
  # It keeps its jobs in memory, so there must never be two.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: transship, role: scheduler}
  template:
    metadata:
      labels: {app: transship, role: scheduler}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: scheduler
          image: transship
          imagePullPolicy: IfNotPresent
          args: [cluster, scheduler, --listen, "0.0.0.0:50050"]
          envFrom: [{configMapRef: {name: transship}}]
          ports: [{containerPort: 50050}]
          readinessProbe: {tcpSocket: {port: 50050}, periodSeconds: 2}
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
      volumes:
        - {name: tls, secret: {secretName: transship-tls, defaultMode: 0440}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: transship-executor}
spec:
  replicas: 2
  selector:
    matchLabels: {app: transship, role: executor}
  template:
    metadata:
      labels: {app: transship, role: executor}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: executor
          image: transship
          imagePullPolicy: IfNotPresent
          args:
            - cluster
            - executor
            - --scheduler=https://transship-scheduler:50050
            - --listen=0.0.0.0:50051
            - --advertise=$(POD_IP)
            - --threads=4
            - --memory=3GiB
          env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          envFrom: [{configMapRef: {name: transship}}, {secretRef: {name: transship-env}}]
          ports: [{containerPort: 50051}]
          resources:
            requests: {cpu: "4", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: tls, secret: {secretName: transship-tls, defaultMode: 0440}}
        # Shuffles and spills.
        - {name: scratch, emptyDir: {}}
