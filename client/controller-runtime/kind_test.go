package informerdcache

import (
	"math/rand"
	"reflect"
	"testing"

	jsonv2 "github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	"k8s.io/apimachinery/pkg/util/diff"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestTheFastDecoderAgreesWithTheUsualOneOnEveryBuiltInKind(t *testing.T) {
	filler := fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), scheme.Codecs).NilChance(0.2)
	kinds := 0
	for gvk := range scheme.Scheme.AllKnownTypes() {
		decoder, err := newDecoder(kind{gvk, typedForm}, scheme.Scheme)
		if err != nil || !decoder.builtIn {
			continue
		}
		kinds++
		for range 10 {
			original := decoder.empty()
			filler.Fill(original)
			text, err := utiljson.Marshal(original)
			if err != nil {
				t.Fatal(gvk, err)
			}
			usual := decoder.empty()
			if err := utiljson.Unmarshal(text, usual); err != nil {
				t.Fatal(gvk, err)
			}
			fast := decoder.empty()
			if err := jsonv2.Unmarshal(text, fast, fastOptions); err != nil {
				t.Fatal(gvk, err)
			}
			// The decoder reuses its buffer, so an object must keep no part of it.
			clear(text)
			if !reflect.DeepEqual(usual, fast) {
				t.Fatal(gvk, diff.Diff(usual, fast))
			}
		}
	}
	if kinds < 100 {
		t.Fatalf("only %d kinds were compared", kinds)
	}
}
