apiVersion: v1
kind: Service
metadata:
  name: ptyrpc
spec:
  selector: { app.kubernetes.io/name: ptyrpc-envoy }
  ports:
    - { name: grpc, appProtocol: grpc, port: 7777, targetPort: 8080 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ptyrpc-envoy
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: ptyrpc-envoy }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ptyrpc-envoy }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10002
        runAsGroup: 10002
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: envoy
          image: envoyproxy/envoy:distroless-v1.40.2
          args: [--config-path, /etc/envoy/envoy.yaml, --concurrency, "2", --disable-hot-restart]
          ports:
            - { name: grpc, containerPort: 8080 }
          readinessProbe:
            tcpSocket: { port: 8080 }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { cpu: "2", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/envoy, readOnly: true }
      volumes:
        - { name: config, configMap: { name: ptyrpc-envoy } }
