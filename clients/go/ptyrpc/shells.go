package ptyrpc

import (
	"cmp"
	"context"
	"crypto/rand"

	ptyrpcv1 "github.com/ptyrpc/ptyrpc/clients/go/ptyrpc/v1"
)

// Run runs a script in a session that was spawned with Shell, and waits for the script to end. The
// result's Text is the output, and its Command has the exit code and the directory. If the wait
// ends first, as it does after 30 s by default, the script runs on: wait for CommandDone from the
// result's Position. RequestId defaults to a random one.
func (c *Client) Run(ctx context.Context, request *ptyrpcv1.RunRequest) (*ptyrpcv1.WaitResult, error) {
	request = copyOf(request)
	request.RequestId = cmp.Or(request.RequestId, rand.Text())
	request.Wait = cmp.Or(request.Wait, &ptyrpcv1.WaitCondition{})
	response, err := call(ctx, c, c.stub.Run, request)
	c.acknowledgeExits(ctx, response.GetResult().GetSession())
	return response.GetResult(), err
}

// ListCommands returns a shell session's last 1,000 commands, oldest first.
func (c *Client) ListCommands(ctx context.Context, id string) ([]*ptyrpcv1.ShellCommand, error) {
	request := &ptyrpcv1.ListCommandsRequest{Id: id}
	var commands []*ptyrpcv1.ShellCommand
	for {
		page, err := call(ctx, c, c.stub.ListCommands, request)
		if err != nil {
			return nil, err
		}
		commands = append(commands, page.GetCommands()...)
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			return commands, nil
		}
	}
}
