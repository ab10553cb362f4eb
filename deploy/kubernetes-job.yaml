# One copy, on the cluster of kubernetes.yaml. Starting it again after a failure writes nothing twice.
apiVersion: batch/v1
kind: Job
metadata: {name: transship-copy}
spec:
  backoffLimit: 3
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: coordinator
          image: transship
          imagePullPolicy: IfNotPresent
          args: [copy, "s3://example/in/", "s3://example/out/", --cluster, "https://transship-scheduler:50050"]
          envFrom: [{configMapRef: {name: transship}}, {secretRef: {name: transship-env}}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
      volumes:
        - {name: tls, secret: {secretName: transship-tls, defaultMode: 0440}}
