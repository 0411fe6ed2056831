// Makes calls through the Go client for tests/clients/driving.py, which has the protocol.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"log"
	"os"
	"sync"
	"time"

	"github.com/ptyrpc/ptyrpc/clients/go/ptyrpc"
	pb "github.com/ptyrpc/ptyrpc/clients/go/ptyrpc/v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

type order struct {
	Call           int
	Method, Action string
	Request        []byte
	// These two are for RunToEnd.
	Input          []byte
	MaxOutputBytes int
	// Features, if it is given in place of Method, asks for a call of RequireFeatures.
	Features []string
}

type call struct {
	id      int
	actions chan string
	abort   context.CancelFunc
}

var stdout sync.Mutex

func main() {
	var options struct {
		ptyrpc.Options
		RetryMs *time.Duration
	}
	must(json.Unmarshal([]byte(os.Args[1]), &options))
	if options.RetryMs != nil {
		options.RetryFor = *options.RetryMs*time.Millisecond - 1 // Negative for one attempt
	}
	client, err := ptyrpc.NewClient(options.Options)
	must(err)
	defer client.Close()
	calls := map[int]call{}
	for orders := json.NewDecoder(os.Stdin); orders.More(); {
		var o order
		must(orders.Decode(&o))
		switch {
		case o.Method != "":
			ctx, abort := context.WithCancel(context.Background())
			calls[o.Call] = call{o.Call, make(chan string, 1), abort}
			go calls[o.Call].run(ctx, client, o)
		case o.Features != nil:
			call{id: o.Call}.send(nil, client.RequireFeatures(context.Background(), o.Features...))
		case o.Action == "abort":
			calls[o.Call].abort()
		default:
			calls[o.Call].actions <- o.Action
		}
	}
}

func (c call) run(ctx context.Context, client *ptyrpc.Client, o order) {
	name := cmp.Or(map[string]string{"RunToEnd": "Spawn", "Feed": "Write"}[o.Method], o.Method)
	kind, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName("ptyrpc.v1." + name + "Request"))
	must(err)
	request := kind.New().Interface()
	must(proto.Unmarshal(o.Request, request))
	original := proto.Clone(request)
	if events := stream(ctx, client, request); events != nil {
		for event, err := range events {
			if c.send(event, err); err == nil && <-c.actions == "break" {
				break
			}
		}
		c.reply("done", true)
	} else if name == o.Method {
		c.send(unary(ctx, client, request))
	} else if value, err := sdkOnly(ctx, client, request, o); err != nil {
		c.send(nil, err)
	} else {
		c.reply("value", value)
	}
	if !proto.Equal(request, original) {
		log.Fatal("the client changed its caller's request")
	}
}

// sdkOnly calls Feed or RunToEnd.
func sdkOnly(ctx context.Context, client *ptyrpc.Client, request proto.Message, o order) (any, error) {
	if r, ok := request.(*pb.WriteRequest); ok && r.ControlToken != "" {
		return client.FeedWithControlToken(ctx, r.Id, r.RawBytes, r.CloseStdin, r.ControlToken)
	} else if ok {
		return client.Feed(ctx, r.Id, r.RawBytes, r.CloseStdin)
	}
	var options *ptyrpc.RunToEndOptions
	if o.Input != nil || o.MaxOutputBytes != 0 {
		options = &ptyrpc.RunToEndOptions{Input: o.Input, MaxOutputBytes: o.MaxOutputBytes}
	}
	done, err := client.RunToEnd(ctx, request.(*pb.SpawnRequest), options)
	if err != nil {
		return nil, err
	}
	session, err := proto.Marshal(done.Session)
	return []any{done.ExitCode, done.Stdout, done.Stderr, done.DroppedBytes, done.TimedOut, session}, err
}

func unary(ctx context.Context, client *ptyrpc.Client, request proto.Message) (proto.Message, error) {
	switch r := request.(type) {
	case *pb.SpawnRequest:
		return client.Spawn(ctx, r)
	case *pb.WriteRequest:
		return client.Write(ctx, r)
	case *pb.ReadRequest:
		return client.Read(ctx, r)
	case *pb.WaitRequest:
		result, err := client.Wait(ctx, r)
		return &pb.WaitResponse{Result: result}, err
	case *pb.WaitAnyRequest:
		result, err := client.WaitAny(ctx, r)
		return &pb.WaitAnyResponse{Result: result}, err
	case *pb.RunRequest:
		result, err := client.Run(ctx, r)
		return &pb.RunResponse{Result: result}, err
	case *pb.ListCommandsRequest:
		commands, err := client.ListCommands(ctx, r.Id)
		return &pb.ListCommandsResponse{Commands: commands}, err
	case *pb.ReloadRequest:
		return client.Reload(ctx)
	case *pb.AcknowledgeRequest:
		return nil, client.Acknowledge(ctx, r.Ids...)
	case *pb.ListRequest:
		sessions, err := client.List(ctx, r)
		return &pb.ListResponse{Sessions: sessions}, err
	case *pb.GetRequest:
		session, err := client.Get(ctx, r.Id)
		return &pb.GetResponse{Session: session}, err
	case *pb.KillRequest:
		return client.Kill(ctx, r)
	case *pb.ResizeRequest:
		if r.ControlToken != "" {
			session, err := client.ResizeWithControlToken(ctx, r.Id, r.Size, r.ControlToken)
			return &pb.ResizeResponse{Session: session}, err
		}
		session, err := client.Resize(ctx, r.Id, r.Size)
		return &pb.ResizeResponse{Session: session}, err
	case *pb.SignalRequest:
		return nil, client.Signal(ctx, r.Id, r.Signal)
	case *pb.GetScreenRequest:
		return client.Screen(ctx, r.Id)
	case *pb.CloseOwnerRequest:
		if r.KeepOutput {
			return nil, client.CloseOwnerKeepingOutput(ctx)
		}
		return nil, client.CloseOwner(ctx)
	case *pb.GetServerInfoRequest:
		return client.ServerInfo(ctx)
	case *pb.ListAsksRequest:
		return client.Permissions().ListAsks(ctx, r)
	case *pb.AnswerAskRequest:
		return client.Permissions().AnswerAsk(ctx, r)
	case *pb.ListApprovalsRequest:
		return client.Permissions().ListApprovals(ctx, r)
	case *pb.RevokeApprovalRequest:
		return client.Permissions().RevokeApproval(ctx, r)
	}
	return client.Admin().Drain(ctx, request.(*pb.DrainRequest))
}

// stream returns nil for a unary call.
func stream(ctx context.Context, client *ptyrpc.Client, request proto.Message) iter.Seq2[proto.Message, error] {
	switch r := request.(type) {
	case *pb.WatchRequest:
		return func(yield func(proto.Message, error) bool) {
			if !r.Notices {
				client.Watch(ctx, r)(func(event *pb.WatchResponse, err error) bool { return yield(event, err) })
				return
			}
			notices := client.Notices(ctx)
			if r.Lease != nil {
				notices = client.NoticesWithLease(ctx, r.Lease.AsDuration())
			}
			notices(func(exit *pb.ExitEvent, err error) bool {
				return yield(&pb.WatchResponse{Event: &pb.WatchResponse_Exit{Exit: exit}}, err)
			})
		}
	case *pb.TakeControlRequest:
		return func(yield func(proto.Message, error) bool) {
			control, err := client.TakeControl(ctx, r.Id)
			if err != nil {
				yield(nil, err)
				return
			}
			defer control.Release()
			if yield(&pb.TakeControlResponse{ControlToken: control.Token, Session: control.Session}, nil) {
				if <-control.Done(); control.Err() != nil {
					yield(nil, control.Err())
				}
			} else if control.Release(); control.Err() != nil {
				log.Fatal("releasing control was reported as losing it")
			}
		}
	case *pb.WatchAsksRequest:
		return func(yield func(proto.Message, error) bool) {
			asks, err := client.Permissions().WatchAsks(ctx, r)
			must(err)
			for {
				if event, err := asks.Recv(); !yield(event, err) || err != nil {
					return
				}
			}
		}
	}
	return nil
}

func (c call) send(response proto.Message, err error) {
	if err == nil {
		encoded, err := proto.Marshal(response)
		must(err)
		c.reply("message", append([]byte{}, encoded...))
		return
	}
	var failure *ptyrpc.Error
	if !errors.As(err, &failure) || status.Code(err) != failure.Code {
		log.Fatalf("not a proper *ptyrpc.Error: %#v", err)
	}
	c.reply("error", map[string]any{
		"code":     uint32(failure.Code),
		"reason":   ptyrpc.ReasonOf(err),
		"message":  failure.Message,
		"metadata": failure.Metadata,
		"aborted":  errors.Is(err, context.Canceled),
	})
}

func (c call) reply(key string, value any) {
	stdout.Lock()
	defer stdout.Unlock()
	must(json.NewEncoder(os.Stdout).Encode(map[string]any{"call": c.id, key: value}))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
