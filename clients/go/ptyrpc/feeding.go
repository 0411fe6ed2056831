package ptyrpc

import (
	"context"
	"time"

	ptyrpcv1 "github.com/ptyrpc/ptyrpc/clients/go/ptyrpc/v1"
)

const (
	writeBytes       = 65_536
	firstFeedPause   = time.Millisecond
	longestFeedPause = 200 * time.Millisecond
)

// Feed sends input of any size, at the pace at which the command reads it. With closeStdin, the
// session's stdin pipe is closed after the last byte. Feed returns false, and no error, if the
// command ended or its stdin was closed before all the input was accepted.
func (c *Client) Feed(ctx context.Context, id string, input []byte, closeStdin bool) (bool, error) {
	return c.FeedWithControlToken(ctx, id, input, closeStdin, "")
}

// FeedWithControlToken is like [Client.Feed], for a caller that has taken control.
func (c *Client) FeedWithControlToken(ctx context.Context, id string, input []byte, closeStdin bool,
	token string) (bool, error) {
	pause := firstFeedPause
	// Closing takes a Write even if there is nothing to send.
	for mustClose := closeStdin; len(input) > 0 || mustClose; {
		size := min(len(input), writeBytes)
		closes := mustClose && size == len(input)
		request := &ptyrpcv1.WriteRequest{Id: id, RawBytes: input[:size], CloseStdin: closes, ControlToken: token}
		_, err := c.Write(ctx, request)
		switch reason := ReasonOf(err); {
		case err == nil:
			input, mustClose, pause = input[size:], mustClose && !closes, firstFeedPause
		case reason == "NOT_RUNNING" || reason == "STDIN_CLOSED":
			return false, nil
		case reason != "INPUT_FULL":
			return false, err
		default:
			select {
			case <-time.After(pause):
				pause = min(2*pause, longestFeedPause)
			case <-ctx.Done():
				return false, contextError(ctx, nil)
			}
		}
	}
	return true, nil
}
