package ptyrpc

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
	"time"

	ptyrpcv1 "github.com/ptyrpc/ptyrpc/clients/go/ptyrpc/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

const (
	descriptionCharacters = 2000
	cleanupTimeout        = 5 * time.Second
)

// Spawn starts a command, with no shell involved. Description defaults to the command line, and
// RequestId to a random one.
func (c *Client) Spawn(ctx context.Context, request *ptyrpcv1.SpawnRequest) (*ptyrpcv1.SpawnResponse, error) {
	return c.spawn(ctx, c.stub.Spawn, copyOf(request))
}

// spawn fills in the request's defaults, and makes each attempt at it with send.
func (c *Client) spawn(ctx context.Context, send unary[*ptyrpcv1.SpawnRequest, *ptyrpcv1.SpawnResponse],
	request *ptyrpcv1.SpawnRequest) (*ptyrpcv1.SpawnResponse, error) {
	request.RequestId = cmp.Or(request.RequestId, rand.Text())
	if request.Shell && request.Command == "" {
		request.Description = cmp.Or(request.Description, "shell")
	}
	if request.Description == "" {
		request.Description = describe(append([]string{request.Command}, request.Args...))
	}
	if err := c.pinNode(ctx, request); err != nil {
		return nil, err
	}
	response, err := call(ctx, c, send, request)
	if err != nil {
		return nil, err
	}
	c.learnNode(nodeOf(response.GetSession().GetId()))
	if err := c.requireConfined(ctx, response.GetSession(), profileOf(request)); err != nil {
		return nil, err
	}
	// Only a wait's result counts as delivering the exit. A quick command may have ended already,
	// but a caller that did not wait still expects its exit notice.
	c.acknowledgeExits(ctx, response.GetResult().GetSession())
	return response, nil
}

// Write sends at most 64 KiB to a session's terminal or stdin pipe. No newline is added. RequestId
// defaults to a random one.
func (c *Client) Write(ctx context.Context, request *ptyrpcv1.WriteRequest) (*ptyrpcv1.WriteResponse, error) {
	request = copyOf(request)
	request.RequestId = cmp.Or(request.RequestId, rand.Text())
	response, err := call(ctx, c, c.stub.Write, request)
	c.acknowledgeExits(ctx, response.GetResult().GetSession())
	return response, err
}

// Read returns a page of output as lines of clean text, or searches it with Pattern.
func (c *Client) Read(ctx context.Context, request *ptyrpcv1.ReadRequest) (*ptyrpcv1.ReadResponse, error) {
	response, err := call(ctx, c, c.stub.Read, request)
	c.acknowledgeExits(ctx, response.GetSession())
	return response, err
}

// Wait waits for a matching line, a prompt, silence or the session's end. A timeout is reported in
// the result, and is not an error.
func (c *Client) Wait(ctx context.Context, request *ptyrpcv1.WaitRequest) (*ptyrpcv1.WaitResult, error) {
	request = copyOf(request)
	request.Wait = cmp.Or(request.Wait, &ptyrpcv1.WaitCondition{})
	response, err := call(ctx, c, c.stub.Wait, request)
	c.acknowledgeExits(ctx, response.GetResult().GetSession())
	return response.GetResult(), err
}

// WaitAny waits as [Client.Wait] does on up to 64 sessions of one node. The result's Session says
// for which of them the condition held.
func (c *Client) WaitAny(ctx context.Context, request *ptyrpcv1.WaitAnyRequest) (*ptyrpcv1.WaitResult, error) {
	request = copyOf(request)
	request.Wait = cmp.Or(request.Wait, &ptyrpcv1.WaitCondition{})
	first := idOf(request)
	for _, target := range request.Targets {
		if nodeOf(target.GetId()) != nodeOf(first) {
			const format = "must be on one node, but %q and %q are not; wait on each node"
			return nil, invalidField("targets", fmt.Sprintf(format, first, target.GetId()))
		}
	}
	response, err := call(ctx, c, c.stub.WaitAny, request)
	c.acknowledgeExits(ctx, response.GetResult().GetSession())
	return response.GetResult(), err
}

// List returns the owner's sessions from every page, oldest first. The request may be nil.
func (c *Client) List(ctx context.Context, request *ptyrpcv1.ListRequest) ([]*ptyrpcv1.Session, error) {
	if err := c.pinNode(ctx, request); err != nil {
		return nil, err
	}
	request = copyOf(request)
	var sessions []*ptyrpcv1.Session
	for {
		page, err := call(ctx, c, c.stub.List, request)
		if err != nil {
			return nil, err
		}
		sessions = append(sessions, page.GetSessions()...)
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			c.acknowledgeExits(ctx, sessions...)
			return sessions, nil
		}
	}
}

// Get returns one session.
func (c *Client) Get(ctx context.Context, id string) (*ptyrpcv1.Session, error) {
	response, err := call(ctx, c, c.stub.Get, &ptyrpcv1.GetRequest{Id: id})
	c.acknowledgeExits(ctx, response.GetSession())
	return response.GetSession(), err
}

// Kill ends the command and its descendants. If the reply to a request with Cleanup is lost, the
// retry may find that the session is already removed. The outcome is then OUTCOME_ALREADY_ENDED,
// and Session has only its Id.
func (c *Client) Kill(ctx context.Context, request *ptyrpcv1.KillRequest) (*ptyrpcv1.KillResponse, error) {
	// Check that the session exists first. Otherwise a retry could mistake an id that never existed
	// for one that an earlier attempt removed.
	if request.GetCleanup() {
		if err := c.awaitServer(ctx, request.GetId()); err != nil {
			return nil, err
		}
	}
	attempts := 0
	attempt := func(ctx context.Context, request *ptyrpcv1.KillRequest, _ ...grpc.CallOption) (*ptyrpcv1.KillResponse, error) {
		attempts++
		return c.stub.Kill(ctx, request)
	}
	response, err := call(ctx, c, attempt, request)
	if request.GetCleanup() && attempts > 1 && ReasonOf(err) == "SESSION_NOT_FOUND" {
		gone := &ptyrpcv1.Session{Id: request.GetId()}
		return &ptyrpcv1.KillResponse{Session: gone, Outcome: ptyrpcv1.Outcome_OUTCOME_ALREADY_ENDED}, nil
	}
	c.acknowledgeExits(ctx, response.GetSession())
	return response, err
}

// killBriefly tries for a few seconds to kill a session, even if ctx has ended.
func (c *Client) killBriefly(ctx context.Context, request *ptyrpcv1.KillRequest) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	_, err := call(ctx, c, c.stub.Kill, request)
	return err
}

// Resize changes the terminal's size. The program gets SIGWINCH.
func (c *Client) Resize(ctx context.Context, id string, size *ptyrpcv1.Size) (*ptyrpcv1.Session, error) {
	return c.ResizeWithControlToken(ctx, id, size, "")
}

// ResizeWithControlToken is like [Client.Resize], for a caller that has taken control.
func (c *Client) ResizeWithControlToken(ctx context.Context, id string, size *ptyrpcv1.Size,
	token string) (*ptyrpcv1.Session, error) {
	response, err := call(ctx, c, c.stub.Resize, &ptyrpcv1.ResizeRequest{Id: id, Size: size, ControlToken: token})
	c.acknowledgeExits(ctx, response.GetSession())
	return response.GetSession(), err
}

// Signal sends a signal, such as "INT", to the foreground process group. It is never sent twice.
func (c *Client) Signal(ctx context.Context, id, name string) error {
	if err := c.awaitServer(ctx, id); err != nil {
		return err
	}
	_, err := c.stub.Signal(ctx, &ptyrpcv1.SignalRequest{Id: id, Signal: name})
	return err
}

// Screen returns what the terminal shows now, or what it showed when the session ended.
func (c *Client) Screen(ctx context.Context, id string) (*ptyrpcv1.GetScreenResponse, error) {
	return call(ctx, c, c.stub.GetScreen, &ptyrpcv1.GetScreenRequest{Id: id})
}

// CloseOwner ends and removes the owner's sessions, notices and asks, and refuses its later spawns.
func (c *Client) CloseOwner(ctx context.Context) error {
	return c.closeOwner(ctx, &ptyrpcv1.CloseOwnerRequest{})
}

// CloseOwnerKeepingOutput is like [Client.CloseOwner], but the ended sessions stay readable until
// the server's retention has passed.
func (c *Client) CloseOwnerKeepingOutput(ctx context.Context) error {
	return c.closeOwner(ctx, &ptyrpcv1.CloseOwnerRequest{KeepOutput: true})
}

func (c *Client) closeOwner(ctx context.Context, request *ptyrpcv1.CloseOwnerRequest) error {
	if err := c.pinNode(ctx, request); err != nil {
		return err
	}
	_, err := call(ctx, c, c.stub.CloseOwner, request)
	return err
}

// ServerInfo describes the owner's node, its limits and the caller.
func (c *Client) ServerInfo(ctx context.Context) (*ptyrpcv1.GetServerInfoResponse, error) {
	info, err := call(ctx, c, c.stub.GetServerInfo, &ptyrpcv1.GetServerInfoRequest{})
	if err == nil {
		c.learnNode(info.GetNode())
	}
	return info, err
}

// Reload makes the owner's node read its rules and principals again, and reopen its audit log. The
// reply's NeedsRestart lists the changed config keys that only a restart applies.
func (c *Client) Reload(ctx context.Context) (*ptyrpcv1.ReloadResponse, error) {
	request := &ptyrpcv1.ReloadRequest{}
	if err := c.pinNode(ctx, request); err != nil {
		return nil, err
	}
	return call(ctx, c, c.Admin().Reload, request)
}

// copyOf returns a deep copy of a message, or an empty one for nil.
func copyOf[Message any, Pointer interface {
	*Message
	proto.Message
}](message Pointer) Pointer {
	if message == nil {
		return new(Message)
	}
	return proto.CloneOf(message)
}

var needsNoQuotes = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// describe returns the command line, quoted as the server quotes it and cut to the length limit of
// a description.
func describe(argv []string) string {
	words := make([]string, len(argv))
	for i, word := range argv {
		if !needsNoQuotes.MatchString(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
		}
		words[i] = word
	}
	line := []rune(strings.Join(words, " "))
	return string(line[:min(len(line), descriptionCharacters)])
}
