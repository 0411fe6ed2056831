apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata:
  name: ptyrpc
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: ptyrpc }
  mtls: { mode: STRICT }
---
# The server believes x-forwarded-client-cert only from a principal with the role proxy, so the
# sidecar adds that principal's token to calls that carry none.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: ptyrpc-proxy-token
spec:
  workloadSelector:
    labels: { app.kubernetes.io/name: ptyrpc }
  configPatches:
    - applyTo: HTTP_FILTER
      match:
        context: SIDECAR_INBOUND
        listener:
          portNumber: 7777
          filterChain:
            filter:
              name: envoy.filters.network.http_connection_manager
              subFilter: { name: envoy.filters.http.router }
      patch:
        operation: INSERT_BEFORE
        value:
          name: ptyrpc.proxy_token
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
            default_source_code:
              inline_string: |
                local token = os.getenv("PTYRPC_PROXY_TOKEN")

                function envoy_on_request(request)
                  local headers = request:headers()
                  if token and headers:get("x-forwarded-client-cert")
                      and not headers:get("authorization") then
                    headers:add("authorization", "Bearer " .. token)
                  end
                end
