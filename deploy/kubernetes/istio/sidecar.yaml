apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ptyrpc
spec:
  template:
    metadata:
      labels:
        sidecar.istio.io/inject: "true"
      annotations:
        # A native sidecar stops after the server. Any other would cut off a draining node.
        sidecar.istio.io/nativeSidecar: "true"
    spec:
      containers:
        - name: ptyrpc
        # Istio merges this into the sidecar. The token stays out of the server's container,
        # where any spawned command could read it.
        - name: istio-proxy
          image: auto
          env:
            - name: PTYRPC_PROXY_TOKEN
              valueFrom:
                secretKeyRef: { name: ptyrpc-proxy, key: token, optional: true }
