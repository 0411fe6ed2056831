apiVersion: v1
kind: ServiceAccount
metadata:
  name: ptyrpc
# The service account's token is not mounted, because any spawned command could read it.
automountServiceAccountToken: false
---
# Gives each pod the name POD.ptyrpc-nodes, which it keeps while it drains.
apiVersion: v1
kind: Service
metadata:
  name: ptyrpc-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: ptyrpc }
  ports:
    - { name: grpc, appProtocol: grpc, port: 7777 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ptyrpc
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: ptyrpc }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ptyrpc
spec:
  # The Envoy and Istio routes list three nodes. List more there before going past that.
  replicas: 2
  serviceName: ptyrpc-nodes
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: ptyrpc }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ptyrpc }
      annotations:
        kubectl.kubernetes.io/default-container: ptyrpc
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      serviceAccountName: ptyrpc
      enableServiceLinks: false
      terminationGracePeriodSeconds: 630
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: ptyrpc
          image: ptyrpc
          # This sets `args`, since `command` would replace the image's init process.
          args: [serve, --config, /etc/ptyrpc/config.toml, --node, $(POD_NAME)]
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
          ports:
            - { name: grpc, containerPort: 7777 }
            - { name: metrics, containerPort: 9464 }
          startupProbe:
            grpc: { port: 7777, service: liveness }
            periodSeconds: 2
            failureThreshold: 60
          # This probe is lenient: a restart ends every session, and busy commands can slow the
          # server down.
          livenessProbe:
            grpc: { port: 7777, service: liveness }
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            grpc: { port: 7777, service: readiness }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 2
          # The server shares these resources with every command that it runs.
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { cpu: "2", memory: 4Gi, ephemeral-storage: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/ptyrpc, readOnly: true }
            - { name: state, mountPath: /var/lib/ptyrpc }
            - { name: workspace, mountPath: /workspace }
            - { name: home, mountPath: /home/ptyrpc }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: ptyrpc } }
        # An emptyDir counts towards the ephemeral-storage limit, so a package cache there would get
        # the pod evicted. These claims do not count, and they too are deleted with the pod.
        - name: home
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                resources: { requests: { storage: 10Gi } }
        - name: tmp
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                resources: { requests: { storage: 10Gi } }
  volumeClaimTemplates:
    # Room for total_output_bytes (8 GiB), 25 running sessions' output and the audit log
    - metadata: { name: state }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 16Gi } }
    - metadata: { name: workspace }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 10Gi } }
