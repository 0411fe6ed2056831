package ptyrpc

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// Options says how to reach a server. Empty fields come from the environment.
type Options struct {
	// Address is unix:PATH or HOST:PORT. Default: PTYRPC_ADDRESS, or else [DefaultAddress].
	Address string
	// Owner is the scope of the client's sessions. Default: PTYRPC_OWNER, or else "default".
	Owner string
	// Token is a bearer token. Default: PTYRPC_TOKEN.
	Token string
	// Node is the owner's node behind a proxy. Default: PTYRPC_NODE, or else the first that answers.
	Node string

	// TLS turns on TLS over TCP, with the system's roots. Default: PTYRPC_TLS.
	// Each of the next four fields turns it on, too.
	TLS bool
	// TLSCA is a PEM file of roots to trust in place of the system's. Default: PTYRPC_TLS_CA.
	TLSCA string
	// TLSCert is a PEM file with the client's certificate. Default: PTYRPC_TLS_CERT.
	TLSCert string
	// TLSKey is a PEM file with that certificate's key. Default: PTYRPC_TLS_KEY.
	TLSKey string
	// TLSConfig, if set, is used as it is, in place of the other TLS settings.
	TLSConfig *tls.Config

	// RetryFor is how long to keep trying an unavailable server: 30 s if zero.
	// If it is negative, each call is tried once.
	RetryFor time.Duration
	// DialOptions are applied after the client's own, and so can override them.
	DialOptions []grpc.DialOption
}

func (o Options) withDefaults() (Options, error) {
	o.Address = cmp.Or(o.Address, os.Getenv("PTYRPC_ADDRESS"), DefaultAddress())
	o.Owner = cmp.Or(strings.TrimSpace(cmp.Or(o.Owner, os.Getenv("PTYRPC_OWNER"))), "default")
	o.Token = strings.TrimSpace(cmp.Or(o.Token, os.Getenv("PTYRPC_TOKEN")))
	o.Node = cmp.Or(o.Node, os.Getenv("PTYRPC_NODE"))
	o.TLSCA = cmp.Or(o.TLSCA, os.Getenv("PTYRPC_TLS_CA"))
	o.TLSCert = cmp.Or(o.TLSCert, os.Getenv("PTYRPC_TLS_CERT"))
	o.TLSKey = cmp.Or(o.TLSKey, os.Getenv("PTYRPC_TLS_KEY"))
	o.RetryFor = cmp.Or(o.RetryFor, 30*time.Second)
	switch value := os.Getenv("PTYRPC_TLS"); strings.ToLower(value) {
	case "1", "true", "yes", "on":
		o.TLS = true
	case "", "0", "false", "no", "off":
	default: // Reject an unknown value, because a wrong guess could send the token unencrypted.
		return o, fmt.Errorf("PTYRPC_TLS must be 1 or 0, not %q", value)
	}
	for name, value := range map[string]string{"owner": o.Owner, "token": o.Token, "node": o.Node} {
		if !fitsMetadata(value) {
			return o, fmt.Errorf("%s must be printable ASCII", name)
		}
	}
	return o, nil
}

func (o Options) transportCredentials() (credentials.TransportCredentials, error) {
	wanted := o.TLS || o.TLSConfig != nil || cmp.Or(o.TLSCA, o.TLSCert, o.TLSKey) != ""
	// The server never uses TLS on a Unix socket.
	if !wanted || strings.HasPrefix(o.Address, "unix:") {
		return insecure.NewCredentials(), nil
	}
	if o.TLSConfig != nil {
		return credentials.NewTLS(o.TLSConfig), nil
	}
	config := &tls.Config{}
	if o.TLSCA != "" {
		roots, err := os.ReadFile(o.TLSCA)
		if err != nil {
			return nil, fmt.Errorf("cannot read the TLS CA: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, fmt.Errorf("the TLS CA holds no PEM certificate: %s", o.TLSCA)
		}
	}
	if (o.TLSCert == "") != (o.TLSKey == "") {
		return nil, errors.New("a TLS certificate and its key must be given together")
	}
	if o.TLSCert != "" {
		pair, err := tls.LoadX509KeyPair(o.TLSCert, o.TLSKey)
		if err != nil {
			return nil, fmt.Errorf("cannot read the TLS certificate and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return credentials.NewTLS(config), nil
}

// fitsMetadata reports whether value is printable ASCII, which is all that gRPC metadata allows.
func fitsMetadata(value string) bool {
	return !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' })
}
