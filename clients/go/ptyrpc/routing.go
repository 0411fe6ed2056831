package ptyrpc

import (
	"cmp"
	"context"
	"strings"

	ptyrpcv1 "github.com/ptyrpc/ptyrpc/clients/go/ptyrpc/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

const nodeKey = "ptyrpc-node"

// Node returns the node that the client sends its calls to. It returns "" until the node is known,
// and if the node has no name.
func (c *Client) Node() string {
	c.nodeMutex.Lock()
	defer c.nodeMutex.Unlock()
	return c.node
}

// learnNode routes later calls to node, unless the client already has a named node.
func (c *Client) learnNode(node string) {
	c.nodeMutex.Lock()
	defer c.nodeMutex.Unlock()
	c.node, c.nodeKnown = cmp.Or(c.node, node), true
}

// pinNode learns the owner's node if it is unknown. It goes before each call that has no id to
// route by. A proxy may hash the owner to a different node between two calls, and a retried Spawn
// must reach the same node as its first attempt. If request needs a feature check, that check
// learns the node, which saves a round trip.
func (c *Client) pinNode(ctx context.Context, request any) error {
	c.nodeMutex.Lock()
	known := c.nodeKnown
	c.nodeMutex.Unlock()
	if known || len(featuresOf(request)) > 0 {
		return nil
	}
	_, err := c.ServerInfo(ctx)
	return err
}

// nodeOf returns the node that an id names, or "" if it names none. It also returns "" for a name
// that gRPC metadata cannot carry, and leaves the server to reject that id.
func nodeOf(id string) string {
	if _, node, _ := strings.Cut(id, "."); fitsMetadata(node) {
		return node
	}
	return ""
}

// nodeFor returns the node that id names, or else the owner's node.
func (c *Client) nodeFor(id string) string { return cmp.Or(nodeOf(id), c.Node()) }

// outgoing adds the owner, token and node to the metadata of ctx. It replaces any values under the
// same keys, because those may have been forwarded from another caller.
func (c *Client) outgoing(ctx context.Context, id string) context.Context {
	md, _ := metadata.FromOutgoingContext(ctx)
	md = md.Copy()
	md.Set("ptyrpc-owner", c.options.Owner)
	if c.options.Token != "" {
		md.Set("authorization", "Bearer "+c.options.Token)
	}
	if node := c.nodeFor(id); node != "" {
		md.Set(nodeKey, node)
	}
	return metadata.NewOutgoingContext(ctx, md)
}

// idOf returns the id that a request is routed by, or "" if it has none.
func idOf(request any) string {
	switch request := request.(type) {
	case interface{ GetId() string }:
		return request.GetId()
	case interface{ GetIds() []string }:
		return cmp.Or(request.GetIds()...)
	case *ptyrpcv1.WaitAnyRequest:
		if targets := request.GetTargets(); len(targets) > 0 {
			return targets[0].GetId()
		}
	}
	return ""
}

// routeBy is a call option that sends a request with no id of its own to the node that id names.
type routeBy struct {
	grpc.EmptyCallOption
	id string
}

func (c *Client) interceptUnary(ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	id := idOf(request)
	for _, option := range options {
		if route, ok := option.(routeBy); ok {
			id = route.id
		}
	}
	return c.convertError(ctx, invoke(c.outgoing(ctx, id), method, request, reply, conn, options...))
}

func (c *Client) interceptStream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn,
	method string, streamer grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream := &routedStream{client: c, ctx: ctx}
	stream.open = func(request any) (grpc.ClientStream, error) {
		return streamer(c.outgoing(ctx, idOf(request)), desc, conn, method, options...)
	}
	if desc.ClientStreams { // No ptyrpc method has a client stream, but gRPC reflection does.
		return stream, stream.start(nil)
	}
	return stream, nil
}

// routedStream delays opening a stream until its request is sent, because the id in that request
// decides the routing metadata.
type routedStream struct {
	grpc.ClientStream
	client *Client
	ctx    context.Context
	open   func(request any) (grpc.ClientStream, error)
}

func (s *routedStream) start(request any) (err error) {
	if s.ClientStream == nil {
		s.ClientStream, err = s.open(request)
	}
	return s.client.convertError(s.ctx, err)
}

func (s *routedStream) SendMsg(request any) error {
	if err := s.start(request); err != nil {
		return err
	}
	return s.client.convertError(s.ctx, s.ClientStream.SendMsg(request))
}

func (s *routedStream) RecvMsg(response any) error {
	return s.client.convertError(s.ctx, s.ClientStream.RecvMsg(response))
}
