package ptyrpc

import (
	"context"
	"fmt"
	"slices"

	ptyrpcv1 "github.com/ptyrpc/ptyrpc/clients/go/ptyrpc/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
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

// requireFeaturesOf checks the features that a request uses, on the node that will serve it. A
// server ignores a field that it does not know, so it would do something else than was asked. If
// the request uses no feature, the server is not asked.
func (c *Client) requireFeaturesOf(ctx context.Context, request any) error {
	names := featuresOf(request)
	if len(names) == 0 {
		return nil
	}
	id := idOf(request)
	if id == "" {
		return c.RequireFeatures(ctx, names...)
	}
	ask := func(ctx context.Context, request *ptyrpcv1.GetServerInfoRequest, _ ...grpc.CallOption) (*ptyrpcv1.GetServerInfoResponse, error) {
		return c.stub.GetServerInfo(ctx, request, routeBy{id: id})
	}
	info, err := call(ctx, c, ask, &ptyrpcv1.GetServerInfoRequest{})
	if err != nil {
		return err
	}
	return checkFeatures(info, names)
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
	case *ptyrpcv1.ReadRequest:
		add("column", request.GetColumn() != 0)
	case *ptyrpcv1.WatchRequest:
		add("lease", request.GetLease() != nil)
	case *ptyrpcv1.CloseOwnerRequest:
		add("keep_output", request.GetKeepOutput())
	}
	add("rendered", waitOf(request).GetRendered())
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
