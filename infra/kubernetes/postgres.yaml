# Prefect's database. Only the Prefect server may reach it.
apiVersion: v1
kind: Service
metadata:
  name: postgres
spec:
  selector: {app: recourse-postgres}
  ports:
    - {name: postgres, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: recourse-postgres
spec:
  serviceName: postgres
  selector:
    matchLabels: {app: recourse-postgres}
  template:
    metadata:
      labels: {app: recourse-postgres}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999}
      containers:
        - name: postgres
          image: postgres:15
          env:
            - {name: POSTGRES_USER, value: prefect}
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: recourse-keys, key: database-password}}}
            - {name: PGDATA, value: /var/lib/postgresql/data/prefect}
          readinessProbe:
            exec: {command: [pg_isready, --host=127.0.0.1, --username=prefect]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: recourse-postgres
spec:
  podSelector:
    matchLabels: {app: recourse-postgres}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: recourse-prefect}
