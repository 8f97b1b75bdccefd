# The nodes of a cluster. They wait for the secret `reinsman`, which docs/deploy.md describes.
apiVersion: v1
kind: Namespace
metadata:
  name: reinsman
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: reinsman
  namespace: reinsman
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reinsman
  namespace: reinsman
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: reinsman
  template:
    metadata:
      labels:
        app.kubernetes.io/name: reinsman
    spec:
      serviceAccountName: reinsman
      # They would be variables that start with REINSMAN_.
      enableServiceLinks: false
      # The default of --drain-seconds, and ten seconds more.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: reinsman
          image: reinsman
          env:
            - name: REINSMAN_SANDBOX
              value: kubernetes
            - name: REINSMAN_SANDBOX_NAMESPACE
              value: reinsman-sandboxes
            # The volume itself is root's, so the server could not make it private.
            - name: REINSMAN_DATA_DIR
              value: /data/node
            # Named one by one, so that no node starts by itself on a store of its own.
            - name: REINSMAN_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: reinsman, key: REINSMAN_DATABASE_URL}
            - name: REINSMAN_BLOB_URL
              valueFrom:
                secretKeyRef: {name: reinsman, key: REINSMAN_BLOB_URL}
          envFrom:
            - secretRef:
                name: reinsman
          ports:
            - name: http
              containerPort: 7346
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 3
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: home, mountPath: /home/reinsman}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: reinsman
  namespace: reinsman
spec:
  selector:
    app.kubernetes.io/name: reinsman
  ports:
    - {name: http, port: 7346, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reinsman
  namespace: reinsman
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: reinsman
