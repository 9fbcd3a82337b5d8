# The Dask cluster, for the Dask Kubernetes operator. See docs/clusters.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: recourse
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: &pod {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      volumes:
        - &keys {name: keys, secret: {secretName: recourse-keys, defaultMode: 288}}  # octal 440
        - &tmp {name: tmp, emptyDir: {}}
      containers:
        - name: scheduler
          image: recourse-flows:0.4.0
          args: [recourse, cluster, scheduler, --host, $(POD_IP)]
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext: &container
            {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: tmp, mountPath: /tmp}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: recourse
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      securityContext: *pod
      volumes:
        - *keys
        - *tmp
        - {name: job, configMap: {name: recourse-job}}
      containers:
        - name: worker
          image: recourse-flows:0.4.0
          args: [recourse, cluster, worker, "tls://recourse-scheduler:8786", --workers, "1"]
          envFrom:
            - secretRef: {name: recourse-secrets}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext: *container
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: job, mountPath: /job, readOnly: true}
            - {name: tmp, mountPath: /tmp}
