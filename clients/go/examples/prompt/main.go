// Prompt answers a program's prompt, follows it to its end and searches its output.
// Start a server with "ptyrpc serve", then run "go run ./examples/prompt".
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/ptyrpc/ptyrpc/clients/go/ptyrpc"
	ptyrpcv1 "github.com/ptyrpc/ptyrpc/clients/go/ptyrpc/v1"
)

const script = `printf "Name? "; read name; echo "Hello, $name"; seq 3`

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	client, err := ptyrpc.NewClient(ptyrpc.Options{})
	if err != nil {
		return err
	}
	defer client.Close()

	spawned, err := client.Spawn(ctx, &ptyrpcv1.SpawnRequest{
		Command: "sh",
		Args:    []string{"-c", script},
		Wait:    &ptyrpcv1.WaitCondition{InputWanted: true},
	})
	if err != nil {
		return err
	}
	id := spawned.Session.Id
	fmt.Println("asked:", strings.TrimSpace(spawned.Result.Text))

	written, err := client.Write(ctx, &ptyrpcv1.WriteRequest{Id: id, Text: "world", Keys: []string{"Enter"}})
	if err != nil {
		return err
	}
	for event, err := range client.Watch(ctx, &ptyrpcv1.WatchRequest{Id: id, Position: written.Position}) {
		if err != nil {
			return err
		}
		os.Stdout.Write(event.GetOutput().GetData())
		if exit := event.GetExit(); exit != nil {
			fmt.Println("exit code:", exit.Session.Exit.GetCode())
		}
	}

	found, err := client.Read(ctx, &ptyrpcv1.ReadRequest{Id: id, Pattern: "^Hello"})
	if err != nil {
		return err
	}
	for _, line := range found.Lines {
		fmt.Printf("line %d: %s\n", line.Number, line.Text)
	}

	_, err = client.Kill(ctx, &ptyrpcv1.KillRequest{Id: id, Cleanup: true})
	return err
}
