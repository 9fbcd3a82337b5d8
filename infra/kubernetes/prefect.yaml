# The Prefect server, and the process that registers and runs the deployments. See docs/clusters.md.
apiVersion: v1
kind: Service
metadata:
  name: prefect
spec:
  selector: {app: recourse-prefect}
  ports:
    - {name: https, port: 4200}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: recourse-prefect
spec:
  strategy: {type: Recreate}  # two servers must not migrate one database at once
  selector:
    matchLabels: {app: recourse-prefect}
  template:
    metadata:
      labels: {app: recourse-prefect}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      volumes:
        - {name: keys, secret: {secretName: recourse-keys, defaultMode: 288}}  # octal 440
        - {name: tmp, emptyDir: {}}
      containers:
        - name: server
          image: recourse-flows:0.4.0
          args: [recourse, cluster, server, --host, 0.0.0.0, --database, "prefect@postgres:5432/prefect"]
          ports:
            - containerPort: 4200
          readinessProbe:
            httpGet: {scheme: HTTPS, path: /api/health, port: 4200}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: tmp, mountPath: /tmp}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: recourse-serve
spec:
  selector:
    matchLabels: {app: recourse-serve}
  template:
    metadata:
      labels: {app: recourse-serve}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      volumes:
        - {name: keys, secret: {secretName: recourse-keys, defaultMode: 288}}
        - {name: job, configMap: {name: recourse-job}}
        - {name: tmp, emptyDir: {}}
      containers:
        - name: serve
          image: recourse-flows:0.4.0
          args: [recourse, serve, job.yaml]
          envFrom:
            - secretRef: {name: recourse-secrets}
          env:
            - {name: PREFECT_API_URL, value: "https://prefect:4200/api"}
            - {name: PREFECT_API_SSL_CERT_FILE, value: /keys/ca.pem}
            - {name: PREFECT_API_AUTH_STRING, valueFrom: {secretKeyRef: {name: recourse-keys, key: password}}}
            - {name: RECOURSE_SCHEDULER, value: "tls://recourse-scheduler:8786"}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: job, mountPath: /job, readOnly: true}
            - {name: tmp, mountPath: /tmp}
