# The ready nodes, for calls that name none
apiVersion: v1
kind: Service
metadata:
  name: ptyrpc
spec:
  selector: { app.kubernetes.io/name: ptyrpc }
  ports:
    - { name: grpc, appProtocol: grpc, port: 7777 }
---
# Every node, draining ones too, for calls that name one. The headless service will not do:
# Istio sends its traffic to the address that the caller dialled, whatever the subset.
apiVersion: v1
kind: Service
metadata:
  name: ptyrpc-named
spec:
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: ptyrpc }
  ports:
    - { name: grpc, appProtocol: grpc, port: 7777 }
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata:
  name: ptyrpc
spec:
  host: ptyrpc
  trafficPolicy:
    loadBalancer:
      consistentHash: { httpHeaderName: ptyrpc-owner }
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata:
  name: ptyrpc-named
spec:
  host: ptyrpc-named
  subsets:
    - { name: ptyrpc-0, labels: { statefulset.kubernetes.io/pod-name: ptyrpc-0 } }
    - { name: ptyrpc-1, labels: { statefulset.kubernetes.io/pod-name: ptyrpc-1 } }
    - { name: ptyrpc-2, labels: { statefulset.kubernetes.io/pod-name: ptyrpc-2 } }
---
# Retries are off: Istio's default tries another node, which would run a Spawn a second time.
# Its routes have no time-out unless given one.
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: ptyrpc
spec:
  hosts: [ptyrpc]
  http:
    - match: [{ headers: { ptyrpc-node: { exact: ptyrpc-0 } } }]
      route: [{ destination: { host: ptyrpc-named, subset: ptyrpc-0 } }]
      retries: { attempts: 0 }
    - match: [{ headers: { ptyrpc-node: { exact: ptyrpc-1 } } }]
      route: [{ destination: { host: ptyrpc-named, subset: ptyrpc-1 } }]
      retries: { attempts: 0 }
    - match: [{ headers: { ptyrpc-node: { exact: ptyrpc-2 } } }]
      route: [{ destination: { host: ptyrpc-named, subset: ptyrpc-2 } }]
      retries: { attempts: 0 }
    - match: [{ headers: { ptyrpc-node: { regex: .+ } } }]
      directResponse:
        status: 503
        body: { string: "ptyrpc-node names a node that the VirtualService does not list" }
    - route: [{ destination: { host: ptyrpc } }]
      retries: { attempts: 0 }
