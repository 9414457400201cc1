package informerd_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"time"

	informerd "informerd/client/go"
)

func ExampleNewItem() {
	reconcile := func(_ context.Context, item *informerd.Item) error {
		item.RequeueAfter(time.Minute)
		return nil
	}

	item, err := informerd.NewItem(map[string]any{"metadata": map[string]any{"namespace": "shop", "name": "web"}})
	if err != nil {
		log.Fatal(err)
	}
	outcome := item.Outcome(reconcile(context.Background(), item))
	fmt.Println(item.Key, outcome.Err, outcome.RequeueAfter)
	// Output: shop/web <nil> 1m0s
}

func ExampleObject_Finalizers() {
	item, err := informerd.NewItem(json.RawMessage(`{"metadata": {"name": "web", "uid": "1234"}}`))
	if err != nil {
		log.Fatal(err)
	}
	finalizers, err := item.Object.Finalizers()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(finalizers.Terminating, finalizers.Has("example.com/dns"))
	fmt.Printf("%s\n", finalizers.AddPatch("example.com/dns"))
	// Output:
	// false false
	// [{"op":"test","path":"/metadata/uid","value":"1234"},{"op":"test","path":"/metadata/finalizers","value":null},{"op":"add","path":"/metadata/finalizers","value":["example.com/dns"]}]
}
