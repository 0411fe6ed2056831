package ptyrpc

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

const unixPathBytes = 107

var (
	dnsScheme    = regexp.MustCompile(`^dns:(//[^/]*/)?`)
	loopbackName = regexp.MustCompile(`(?i)^((.+\.)?localhost|ip6-localhost|localhost\.localdomain)\.?$`)
)

// DefaultAddress returns the address that "ptyrpc serve" listens on when it is given none.
func DefaultAddress() string {
	base := cmp.Or(xdg("XDG_RUNTIME_DIR"), xdg("XDG_STATE_HOME"), filepath.Join(home(), ".local/state"))
	path := filepath.Join(base, "ptyrpc/ptyrpc.sock")
	if len(path) > unixPathBytes {
		sum := sha256.Sum256([]byte(path))
		path = fmt.Sprintf("/tmp/ptyrpc-%d/%x.sock", os.Getuid(), sum[:8])
	}
	return "unix:" + path
}

// grpcTarget checks an address and converts it to a gRPC target, which gRPC parses as a URL.
func grpcTarget(address string) (string, error) {
	if path, ok := strings.CutPrefix(address, "unix:"); ok && path != "" {
		path = strings.TrimPrefix(path, "//")
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			path = filepath.Join(home(), rest)
		}
		path, err := filepath.Abs(path)
		if len(path) > unixPathBytes {
			return "", fmt.Errorf("the socket path %s is longer than %d bytes", path, unixPathBytes)
		}
		return (&url.URL{Scheme: "unix", Path: path}).String(), err
	}
	colon := strings.LastIndexByte(address, ':')
	_, err := strconv.ParseUint(address[colon+1:], 10, 16)
	isWeb := strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://")
	if colon < 1 || err != nil || isWeb {
		return "", fmt.Errorf("%q is not an address; use unix:PATH, or HOST:PORT as in 127.0.0.1:7777", address)
	}
	return address, nil
}

// isLocal reports whether a gRPC target is on this machine, where a proxy could not reach it.
func isLocal(target string) bool {
	if strings.HasPrefix(target, "unix:") {
		return true
	}
	host, _, _ := net.SplitHostPort(dnsScheme.ReplaceAllString(target, ""))
	ip := net.ParseIP(host)
	// A connection to an unspecified address, 0.0.0.0 or ::, also goes to this machine.
	return loopbackName.MatchString(host) || ip.IsLoopback() || ip.IsUnspecified()
}

func xdg(variable string) string {
	// The XDG specification says to ignore a relative path.
	if path := os.Getenv(variable); filepath.IsAbs(path) {
		return path
	}
	return ""
}

func home() string {
	if dir, err := os.UserHomeDir(); err == nil {
		return dir
	}
	if current, err := user.Current(); err == nil {
		return current.HomeDir
	}
	return "/"
}
