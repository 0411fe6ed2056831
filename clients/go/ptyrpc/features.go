package ptyrpc

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	ptyrpcv1 "github.com/ptyrpc/ptyrpc/clients/go/ptyrpc/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// RequireFeatures checks that the server has every named feature. If one is missing, it returns an
// [*Error] with the reason "SERVER_TOO_OLD". Each call asks the server again, because a server can
// be replaced while a client is connected.
func (c *Client) RequireFeatures(ctx context.Context, names ...string) error {
	info, err := c.ServerInfo(ctx)
	if err != nil {
		return err
	}
	return checkFeatures(info, names)
}

// checkedCall sends a request once. It fails with "SERVER_TOO_OLD" if the server would not
// understand all of it. A server ignores a field that it does not know, so it would not do what
// was asked.
func checkedCall[Request, Response any](ctx context.Context, c *Client, method unary[Request, Response],
	request Request) (response Response, err error) {
	if feature := featureOfMethod(request); feature != "" {
		// Control is the only feature that came after those methods, and that their requests use.
		if slices.Contains(featuresOf(request), "control") {
			if err := c.requireOfNode(ctx, idOf(request), "control"); err != nil {
				return response, err
			}
		}
		if response, err = method(ctx, request); status.Code(err) == codes.Unimplemented {
			err = cmp.Or(c.requireOfNode(ctx, idOf(request), feature), err)
		}
		return response, err
	}
	if err := c.requireOfNode(ctx, idOf(request), featuresOf(request)...); err != nil {
		return response, err
	}
	return method(ctx, request)
}

// requireOfNode requires features of the node of id, or else of the owner's node. With no names,
// nothing is asked. Every attempt at a call does this again, because an older server may have taken
// over since the last one.
func (c *Client) requireOfNode(ctx context.Context, id string, names ...string) error {
	for len(names) > 0 {
		asked := c.nodeFor(id)
		info, err := c.stub.GetServerInfo(ctx, &ptyrpcv1.GetServerInfoRequest{}, routeBy{id: id})
		if err != nil {
			return err
		}
		if id == "" {
			c.learnNode(info.GetNode())
		}
		// A concurrent call may have pinned another node meanwhile, and then that one must answer.
		if node := c.nodeFor(id); node == asked || node == info.GetNode() {
			return checkFeatures(info, names)
		}
	}
	return nil
}

// featureOfMethod returns the feature of a method that the first release lacks, or else "". Such a
// method needs no check beforehand: an older server refuses it by itself.
func featureOfMethod(request any) string {
	switch request.(type) {
	case *ptyrpcv1.RunRequest, *ptyrpcv1.ListCommandsRequest:
		return "shell"
	case *ptyrpcv1.WaitAnyRequest:
		return "wait_any"
	case *ptyrpcv1.ReloadRequest:
		return "reload"
	}
	return ""
}

// featuresOf returns a feature's name for each field that is set, and that the first release lacks.
func featuresOf(request any) (names []string) {
	add := func(name string, used bool) {
		if used {
			names = append(names, name)
		}
	}
	switch request := request.(type) {
	case *ptyrpcv1.SpawnRequest:
		add("inherited_env", len(request.GetInheritedEnv()) > 0)
		add("project", request.GetProject() != "")
		add("stdin", request.GetStdin())
		add("shell", request.GetShell())
		add("sandbox", profileOf(request) != "")
	case *ptyrpcv1.WriteRequest:
		add("stdin", request.GetCloseStdin())
	case *ptyrpcv1.ReadRequest:
		add("column", request.GetColumn() != 0)
	case *ptyrpcv1.WatchRequest:
		add("lease", request.GetLease() != nil)
		add("timed", request.GetTimed())
	case *ptyrpcv1.CloseOwnerRequest:
		add("keep_output", request.GetKeepOutput())
	}
	add("rendered", waitOf(request).GetRendered())
	add("listening", waitOf(request).GetListening())
	add("shell", waitOf(request).GetCommandDone())
	add("control", waitOf(request).GetControlReleased())
	if input, ok := request.(interface{ GetControlToken() string }); ok {
		add("control", input.GetControlToken() != "")
	}
	return names
}

func checkFeatures(info *ptyrpcv1.GetServerInfoResponse, names []string) error {
	for _, name := range names {
		if !slices.Contains(info.GetFeatures(), name) {
			const format = "the server (version %s) lacks the feature %q; restart or upgrade the server"
			return &Error{
				Code:     codes.FailedPrecondition,
				Reason:   "SERVER_TOO_OLD",
				Message:  fmt.Sprintf(format, info.GetVersion(), name),
				Metadata: map[string]string{"feature": name},
			}
		}
	}
	return nil
}

// profileOf returns the sandbox profile that a Spawn asks for, or "" if it leaves that to the server.
func profileOf(request *ptyrpcv1.SpawnRequest) string {
	return cmp.Or(request.GetSandbox(), request.GetDefaultSandbox())
}

// requireConfined kills a new session that lacks the sandbox that was asked for, and returns an
// error. That happens if the server that took the Spawn is not the one that passed the feature check.
func (c *Client) requireConfined(ctx context.Context, session *ptyrpcv1.Session, profile string) error {
	if profile == "" || profile == "none" || session.GetSandbox() != "" {
		return nil
	}
	outcome := "so it has been killed"
	if c.killBriefly(ctx, &ptyrpcv1.KillRequest{Id: session.GetId()}) != nil {
		outcome = "and it could not be killed"
	}
	const format = "the server started %s without the sandbox %q, %s; upgrade every server behind this address"
	return &Error{
		Code:     codes.FailedPrecondition,
		Reason:   "SERVER_TOO_OLD",
		Message:  fmt.Sprintf(format, session.GetId(), profile, outcome),
		Metadata: map[string]string{"feature": "sandbox", "id": session.GetId()},
	}
}
