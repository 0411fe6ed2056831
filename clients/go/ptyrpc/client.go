// Package ptyrpc is a client for ptyrpc, which runs commands in background terminals.
//
// It is a thin layer over the stubs in [ptyrpcv1], whose messages it takes and returns. It adds
// credentials, routing, request ids, safe retries and a Watch that resumes after a server restart.
// A call that returns an ended session also acknowledges that session's exit notice, so each exit
// is reported once.
package ptyrpc

import (
	"context"
	"fmt"
	"sync"
	"time"

	ptyrpcv1 "github.com/ptyrpc/ptyrpc/clients/go/ptyrpc/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"
)

// Client gives access to one owner's sessions. It is safe for concurrent use, and never modifies a
// request that it is given.
type Client struct {
	options   Options
	conn      *grpc.ClientConn
	stub      ptyrpcv1.PtyServiceClient
	notices   noticeTracker
	temporary temporarySessions

	nodeMutex sync.Mutex
	node      string
	nodeKnown bool // This is needed because node is also "" for a node that has no name.
}

// NewClient checks the options and returns a client, which connects at its first call.
func NewClient(options Options) (*Client, error) {
	c := &Client{notices: noticeTracker{delivered: map[string]bool{}, unacknowledged: map[string]bool{}}}
	c.temporary.open, c.temporary.close = context.WithCancel(context.Background())
	if err := c.open(options); err != nil {
		return nil, fmt.Errorf("ptyrpc: %w", err)
	}
	return c, nil
}

func (c *Client) open(options Options) (err error) {
	if c.options, err = options.withDefaults(); err != nil {
		return err
	}
	target, err := grpcTarget(c.options.Address)
	if err != nil {
		return err
	}
	credentials, err := c.options.transportCredentials()
	if err != nil {
		return err
	}
	// With gRPC's default back-off, noticing a restarted server could take two minutes.
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 100*time.Millisecond, time.Second
	dialOptions := []grpc.DialOption{
		grpc.WithTransportCredentials(credentials),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 20 * time.Second}),
		// Without keepalive pings, a Watch would hang for ever if the server vanished without
		// resetting the connection.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second}),
		// The server has no service config in DNS, and looking for one delays the first call.
		grpc.WithDisableServiceConfig(),
		grpc.WithChainUnaryInterceptor(c.interceptUnary),
		grpc.WithChainStreamInterceptor(c.interceptStream),
	}
	if isLocal(target) {
		dialOptions = append(dialOptions, grpc.WithNoProxy())
	}
	c.conn, err = grpc.NewClient(target, append(dialOptions, c.options.DialOptions...)...)
	c.stub = ptyrpcv1.NewPtyServiceClient(c.conn)
	c.node, c.nodeKnown = c.options.Node, c.options.Node != ""
	return err
}

// Close sends any outstanding acknowledgements, then cancels open calls. Sessions keep running,
// apart from those of [Client.RunToEnd].
func (c *Client) Close() error {
	c.removeTemporarySessions()
	c.flushAcknowledgements(context.Background())
	return c.conn.Close()
}

// Owner returns the owner that the client's sessions belong to.
func (c *Client) Owner() string { return c.options.Owner }

// Conn returns the client's connection, for use with the generated stubs. Calls on it carry the
// client's credentials and routing, and fail with an [*Error]. They are not retried, and they do
// not acknowledge exit notices.
func (c *Client) Conn() grpc.ClientConnInterface { return c.conn }

// Permissions returns a PermissionService stub on [Client.Conn]. Its calls need the role
// "approver".
func (c *Client) Permissions() ptyrpcv1.PermissionServiceClient {
	return ptyrpcv1.NewPermissionServiceClient(c.conn)
}

// Admin returns an AdminService stub on [Client.Conn]. Its calls need the role "admin", or the
// principal "local" on a Unix socket.
func (c *Client) Admin() ptyrpcv1.AdminServiceClient {
	return ptyrpcv1.NewAdminServiceClient(c.conn)
}
