// Package ptyrpc is a client for ptyrpc, which runs commands in background terminals.
//
// It is a thin layer over the stubs in [ptyrpcv1], whose messages it takes and returns. It adds
// credentials, routing, request ids, safe retries and a Watch that outlives server restarts.
// A call that hands over an ended session also acknowledges its notice, so each end is told once.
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

// Client reaches one owner's sessions. It is safe for concurrent use, and never changes a request.
type Client struct {
	options Options
	conn    *grpc.ClientConn
	stub    ptyrpcv1.PtyServiceClient
	notices noticeTracker

	nodeMutex sync.Mutex
	node      string
	nodeKnown bool // A node with no name is known, too.
}

// NewClient checks the options and returns a client, which connects at its first call.
func NewClient(options Options) (*Client, error) {
	c := &Client{notices: noticeTracker{delivered: map[string]bool{}, unacknowledged: map[string]bool{}}}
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
	// gRPC's own back-off would notice a restarted server up to two minutes late.
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 100*time.Millisecond, time.Second
	c.conn, err = grpc.NewClient(target, append([]grpc.DialOption{
		grpc.WithTransportCredentials(credentials),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 20 * time.Second}),
		// A peer that vanishes without a reset would otherwise hang a Watch for good.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second}),
		// The server has no service config in DNS, and looking for one delays the first call.
		grpc.WithDisableServiceConfig(),
		grpc.WithChainUnaryInterceptor(c.interceptUnary),
		grpc.WithChainStreamInterceptor(c.interceptStream),
	}, c.options.DialOptions...)...)
	c.stub = ptyrpcv1.NewPtyServiceClient(c.conn)
	c.node, c.nodeKnown = c.options.Node, c.options.Node != ""
	return err
}

// Close sends acknowledgements still owed, then cancels open calls. Sessions run on.
func (c *Client) Close() error {
	c.flushAcknowledgements(context.Background())
	return c.conn.Close()
}

// Owner is the scope of the client's sessions.
func (c *Client) Owner() string { return c.options.Owner }

// Conn is the client's connection, for bare stubs. Calls on it carry the client's credentials and
// routing and fail with an [*Error], but are not retried and acknowledge nothing.
func (c *Client) Conn() grpc.ClientConnInterface { return c.conn }

// Permissions is PermissionService on [Client.Conn]. It needs the role "approver".
func (c *Client) Permissions() ptyrpcv1.PermissionServiceClient {
	return ptyrpcv1.NewPermissionServiceClient(c.conn)
}

// Admin is AdminService on [Client.Conn]. It needs the role "admin".
func (c *Client) Admin() ptyrpcv1.AdminServiceClient {
	return ptyrpcv1.NewAdminServiceClient(c.conn)
}
