package ptyrpc

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	ptyrpcv1 "github.com/ptyrpc/ptyrpc/clients/go/ptyrpc/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
)

const (
	defaultOutputBytes = 64 << 20
	// A cancelled call waits this long for its Spawn's reply, so that it can remove the session.
	// Only a Spawn that waits for approval takes longer.
	lateReply = 2 * time.Second
)

// RunToEndOptions has the settings of [Client.RunToEnd] that a SpawnRequest lacks.
type RunToEndOptions struct {
	// Input is fed to the command's stdin, which is then closed.
	Input []byte
	// MaxOutputBytes is how much to keep of the start of stdout, and likewise of stderr: 64 MiB if
	// zero. If it is negative, nothing is kept.
	MaxOutputBytes int
}

// Completed is a command that has ended, with its output.
type Completed struct {
	// ExitCode is the exit status, 128 plus a signal's number, or -1 if it is unknown.
	ExitCode int
	// Stdout is the standard output, or with MODE_PTY everything that was written to the terminal.
	Stdout []byte
	// Stderr is the standard error. It is empty with MODE_PTY.
	Stderr []byte
	// DroppedBytes is how much output is missing from Stdout and Stderr. If it is 0, they are whole.
	DroppedBytes int64
	// TimedOut reports whether the request's Timeout ended the command.
	TimedOut bool
	// Session is the session as it ended. It is no longer on the server.
	Session *ptyrpcv1.Session
}

// RunToEnd runs a command to its end, however long it takes, and returns its output and exit code.
// A command that fails is a result, and not an error. If ctx ends or the call fails, the command is
// killed. Mode defaults to MODE_PIPES, Wait and Shell are refused, and options may be nil.
func (c *Client) RunToEnd(ctx context.Context, request *ptyrpcv1.SpawnRequest, options *RunToEndOptions) (*Completed, error) {
	request, options = copyOf(request), cmp.Or(options, &RunToEndOptions{})
	request.Mode = cmp.Or(request.Mode, ptyrpcv1.Mode_MODE_PIPES)
	request.Stdin = len(options.Input) > 0
	switch {
	case request.Wait != nil:
		return nil, invalidField("wait", "does not apply to RunToEnd; set Timeout to limit the command")
	case request.Shell:
		return nil, invalidField("shell", "does not apply to RunToEnd; use Spawn and Run")
	case request.Stdin && request.Mode != ptyrpcv1.Mode_MODE_PIPES:
		return nil, invalidField("input", "needs MODE_PIPES, because a terminal would alter it")
	}
	if !c.temporary.begin() {
		return nil, &Error{Code: codes.Canceled, Message: "the client is closed"}
	}
	defer c.temporary.running.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.temporary.open, cancel)()

	spawned, err := c.spawn(ctx, c.spawnWithLateReply, request)
	if err != nil {
		return nil, err
	}
	id := spawned.GetSession().GetId()
	defer c.remove(ctx, id)

	// The server keeps only so much output, so it is collected while the input is being fed.
	fed := make(chan error)
	go func() {
		_, err := c.Feed(ctx, id, options.Input, request.Stdin)
		if err != nil {
			cancel()
		}
		fed <- err
	}()
	completed, err := c.collect(ctx, id, max(cmp.Or(options.MaxOutputBytes, defaultOutputBytes), 0))
	cancel()
	if feedErr := <-fed; feedErr != nil && errors.Is(err, context.Canceled) {
		return nil, feedErr
	}
	return completed, err
}

// spawnWithLateReply makes one attempt at a Spawn. Once that has been sent, the end of ctx takes
// effect only after lateReply.
func (c *Client) spawnWithLateReply(ctx context.Context, request *ptyrpcv1.SpawnRequest, _ ...grpc.CallOption) (*ptyrpcv1.SpawnResponse, error) {
	if ctx.Err() != nil {
		return nil, contextError(ctx, nil)
	}
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lateReply, cancel) })()
	response, err := c.stub.Spawn(longer, request)
	if err != nil && ctx.Err() != nil {
		return nil, contextError(ctx, nil)
	}
	return response, err
}

// collect reads a session's output from its start to its end, and keeps the start of each stream.
func (c *Client) collect(ctx context.Context, id string, maxBytes int) (*Completed, error) {
	done := &Completed{}
	for event, err := range c.Watch(ctx, &ptyrpcv1.WatchRequest{Id: id}) {
		if err != nil {
			return nil, err
		}
		kept, data := &done.Stdout, event.GetOutput().GetData()
		if event.GetOutput().GetStream() == ptyrpcv1.Stream_STREAM_STDERR {
			kept = &done.Stderr
		}
		*kept = append(*kept, data[:min(len(data), maxBytes-len(*kept))]...)
		done.Session = event.GetExit().GetSession()
	}
	exit := done.Session.GetExit()
	written := done.Session.GetTotalBytes() + exit.GetUnsavedBytes()
	done.ExitCode = int(exit.GetCode())
	done.DroppedBytes = written - int64(len(done.Stdout)+len(done.Stderr))
	done.TimedOut = exit.GetCause() == ptyrpcv1.Cause_CAUSE_TIMEOUT
	return done, nil
}

// remove kills and removes a session. If that fails, closing the client tries again.
func (c *Client) remove(ctx context.Context, id string) {
	err := c.killBriefly(ctx, &ptyrpcv1.KillRequest{Id: id, Cleanup: true})
	if err != nil && ReasonOf(err) != "SESSION_NOT_FOUND" {
		c.temporary.mutex.Lock()
		defer c.temporary.mutex.Unlock()
		c.temporary.leftOver = append(c.temporary.leftOver, id)
	}
}

// removeTemporarySessions fails the RunToEnd calls in progress, and removes their sessions and any
// that earlier calls could not remove.
func (c *Client) removeTemporarySessions() {
	t := &c.temporary
	t.mutex.Lock()
	t.close()
	for _, id := range t.leftOver {
		t.running.Go(func() { c.remove(context.Background(), id) })
	}
	t.leftOver = nil
	t.mutex.Unlock()
	t.running.Wait()
}

// temporarySessions tracks a client's RunToEnd calls, so that Close leaves none of their sessions.
type temporarySessions struct {
	mutex    sync.Mutex
	open     context.Context // It ends when the client is closed.
	close    context.CancelFunc
	running  sync.WaitGroup
	leftOver []string
}

// begin counts a new call as running, or returns false if the client is closed.
func (t *temporarySessions) begin() bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.open.Err() != nil {
		return false
	}
	t.running.Add(1)
	return true
}
