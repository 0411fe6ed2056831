# Envoy in front of several ptyrpc nodes. docs/deployment.md explains the routing.
#
# There is no retry policy, on purpose: only the node that took a Spawn knows its request_id, so
# a retry that the proxy sent elsewhere would run the command twice.

admin:
  address:
    socket_address: { address: 127.0.0.1, port_value: 9901 }

static_resources:
  clusters:
    # For calls that name their node. It has no health check, as a draining node must stay
    # reachable, and no fallback, as no other node can stand in.
    - name: named
      type: STRICT_DNS
      dns_lookup_family: V4_PREFERRED
      lb_subset_config:
        fallback_policy: NO_FALLBACK
        subset_selectors: [{ keys: [node] }]
      load_assignment:
        cluster_name: named
        # The one list of nodes. `node` is the server's --node. `hash_key` keeps the same owners
        # on a node when its address changes. A node may be listed before it exists.
        endpoints: &nodes
          - lb_endpoints:
              - metadata: { filter_metadata: { envoy.lb: { node: ptyrpc-0, hash_key: ptyrpc-0 } } }
                endpoint:
                  address:
                    socket_address: { address: ptyrpc-0.ptyrpc-nodes, port_value: 7777 }
              - metadata: { filter_metadata: { envoy.lb: { node: ptyrpc-1, hash_key: ptyrpc-1 } } }
                endpoint:
                  address:
                    socket_address: { address: ptyrpc-1.ptyrpc-nodes, port_value: 7777 }
              - metadata: { filter_metadata: { envoy.lb: { node: ptyrpc-2, hash_key: ptyrpc-2 } } }
                endpoint:
                  address:
                    socket_address: { address: ptyrpc-2.ptyrpc-nodes, port_value: 7777 }
      # Every open stream counts as a request, and the default allows 1,024.
      circuit_breakers: &many_streams
        thresholds: [{ max_requests: 100000, max_pending_requests: 100000 }]
      typed_extension_protocol_options: &grpc
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              # Callers share these connections. The connection's window exceeds the sum of its
              # streams', or a few watchers that stop reading would stall everyone else.
              max_concurrent_streams: 1000
              initial_stream_window_size: 1048576
              initial_connection_window_size: 1073741824
              connection_keepalive: { interval: 30s, timeout: 20s }

    # Calls that name no node go to a ready node, which is chosen by a hash of the owner.
    - name: ready
      type: STRICT_DNS
      dns_lookup_family: V4_PREFERRED
      lb_policy: RING_HASH
      common_lb_config:
        # Envoy would otherwise ignore health once most nodes are down or draining,
        healthy_panic_threshold: { value: 0 }
        # and take a further second to act on a change in it.
        update_merge_window: 0s
      health_checks:
        - grpc_health_check: { service_name: readiness }
          interval: 1s
          no_traffic_interval: 1s
          timeout: 5s
          healthy_threshold: 1
          unhealthy_threshold: 2
      load_assignment: { cluster_name: ready, endpoints: *nodes }
      circuit_breakers: *many_streams
      typed_extension_protocol_options: *grpc

  listeners:
    - name: ptyrpc
      address:
        socket_address: { address: 0.0.0.0, port_value: 8080 }
      # tls.yaml continues this filter chain, so keep it last in the file.
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: ptyrpc
                # Callers are external, so their x-envoy-* headers cannot turn retries on.
                use_remote_address: true
                # For the streams' routes. Keep it well above the servers' heartbeat.
                stream_idle_timeout: 300s
                http2_protocol_options:
                  initial_stream_window_size: 1048576
                  connection_keepalive: { interval: 60s, timeout: 60s }
                # This drops any such header that a caller sent. It uses JSON, since the text form
                # leaves names unescaped.
                forward_client_cert_details: SANITIZE_SET
                set_current_client_cert_details: { uri: true, dns: true, format: JSON }
                route_config:
                  virtual_hosts:
                    - name: ptyrpc
                      domains: ["*"]
                      # No route has a time-out. A unary call has no idle time-out either, as it
                      # may wait in silence for an hour, or for an approver.
                      routes:
                        - match:
                            safe_regex: &streams { regex: '/ptyrpc\.v1\.\w+/(Watch\w*|TakeControl)' }
                            headers: &names_a_node
                              - name: ptyrpc-node
                                string_match: { safe_regex: { regex: .+ } }
                          route: { cluster: named, timeout: 0s }
                        - match: { prefix: /, headers: *names_a_node }
                          route: { cluster: named, timeout: 0s, idle_timeout: 0s }
                        - match: { safe_regex: *streams }
                          route:
                            cluster: ready
                            timeout: 0s
                            hash_policy: &by_owner [{ header: { header_name: ptyrpc-owner } }]
                        - match: { prefix: / }
                          route:
                            cluster: ready
                            timeout: 0s
                            idle_timeout: 0s
                            hash_policy: *by_owner
                http_filters:
                  - name: envoy.filters.http.grpc_web
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.grpc_web.v3.GrpcWeb
                  - name: envoy.filters.http.lua
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
                      default_source_code:
                        inline_string: |
                          local token = os.getenv("PTYRPC_PROXY_TOKEN")

                          function envoy_on_request(request)
                            local headers = request:headers()
                            local node = headers:get("ptyrpc-node")
                            if node then
                              request:streamInfo():dynamicMetadata():set("envoy.lb", "node", node)
                            end
                            -- With nothing to hash, each call would go to a node at random.
                            if (headers:get("ptyrpc-owner") or "") == "" then
                              headers:replace("ptyrpc-owner", "default")
                            end
                            -- Vouch for a caller that showed a certificate and has no token.
                            if token and headers:get("x-forwarded-client-cert")
                                and not headers:get("authorization") then
                              headers:add("authorization", "Bearer " .. token)
                            end
                          end
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
