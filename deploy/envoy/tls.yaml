          # TLS for callers. Append this file to envoy.yaml, whose filter chain it continues.
          transport_socket:
            name: envoy.transport_sockets.tls
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
              # A caller may show a certificate from this CA, or else needs a token.
              require_client_certificate: false
              common_tls_context:
                alpn_protocols: [h2, http/1.1]
                tls_certificates:
                  - certificate_chain: { filename: /etc/envoy/tls/tls.crt }
                    private_key: { filename: /etc/envoy/tls/tls.key }
                validation_context:
                  trusted_ca: { filename: /etc/envoy/tls/ca.crt }
