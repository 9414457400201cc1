package main

// Seeded stand-ins for the parts of real objects that no two share.

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

var words = strings.Fields(`account admin audit auth basket billing broker cache catalog checkout
	cluster coupon data delivery device edge email event export feed fraud gateway geo graph image
	index ingest invoice ledger login market media metrics mobile notify order partner payment policy
	price profile queue quota rating refund report review risk route search session shipping stock
	store stream tax tenant ticket token trace upload user vault video wallet worker`)

type random struct{ *rand.Rand }

func seeded(kind uint64, i int) random { return random{rand.New(rand.NewPCG(kind, uint64(i)))} }

func (r random) text(alphabet string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(text)
}

func (r random) bytes(length int) []byte {
	data := make([]byte, length)
	for i := range data {
		data[i] = byte(r.Uint32())
	}
	return data
}

func (r random) word() string { return words[r.IntN(len(words))] }

func (r random) hex(length int) string { return r.text("0123456789abcdef", length) }

// suffixAlphabet is what Kubernetes draws generated names from.
const suffixAlphabet = "bcdfghjklmnpqrstvwxz2456789"

func (r random) suffix(length int) string { return r.text(suffixAlphabet, length) }

func (r random) uid() types.UID {
	return types.UID(fmt.Sprintf("%s-%s-4%s-%s-%s", r.hex(8), r.hex(4), r.hex(3), r.hex(4), r.hex(12)))
}

func (r random) ip() string {
	return fmt.Sprintf("10.%d.%d.%d", r.IntN(256), r.IntN(256), 1+r.IntN(254))
}

// after returns a time up to so many seconds later.
func (r random) after(t metav1.Time, seconds int) metav1.Time {
	return metav1.NewTime(t.Add(time.Duration(r.IntN(seconds)) * time.Second))
}

// time returns a time in a span of 90 days.
func (r random) time() metav1.Time {
	return r.after(metav1.Date(2025, time.June, 1, 0, 0, 0, 0, time.UTC), 90*24*3600)
}
