// The three forms in which an operator reads a kind, and how JSON becomes each.

package informerdcache

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

type form int

const (
	typedForm form = iota
	unstructuredForm
	metadataForm
)

// A kind identifies an informer.
type kind struct {
	gvk  schema.GroupVersionKind
	form form
}

// kindOf takes an object or a list. For a list, the result names the list's own kind.
func kindOf(object runtime.Object, scheme *runtime.Scheme) (kind, error) {
	gvk, err := apiutil.GVKForObject(object, scheme)
	return kind{gvk, formOf(object)}, err
}

func formOf(object runtime.Object) form {
	switch object.(type) {
	case runtime.Unstructured:
		return unstructuredForm
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		return metadataForm
	default:
		return typedForm
	}
}

func (k kind) String() string { return k.gvk.GroupVersion().String() + "/" + k.gvk.Kind }

// A decoder makes the objects of one kind.
type decoder struct {
	kind kind
	// goType is the struct that an object points to.
	goType reflect.Type
	// builtIn says that the type is one of Kubernetes' own, for which controller-runtime would use
	// protobuf. To stay near that speed they go through a faster JSON decoder, which a test holds
	// to the results of the usual one. No such test can cover an operator's own types.
	builtIn bool
}

// The apiserver repeats no name, and checking that takes time.
var fastOptions = jsontext.AllowDuplicateNames(true)

func newDecoder(kind kind, scheme *runtime.Scheme) (decoder, error) {
	switch kind.form {
	case unstructuredForm:
		return decoder{kind, reflect.TypeFor[unstructured.Unstructured](), false}, nil
	case metadataForm:
		return decoder{kind, reflect.TypeFor[metav1.PartialObjectMetadata](), true}, nil
	}
	object, err := scheme.New(kind.gvk)
	if err != nil {
		return decoder{}, err
	}
	if _, ok := object.(client.Object); !ok {
		return decoder{}, fmt.Errorf("%T has no object metadata, and can't be cached", object)
	}
	goType := reflect.TypeOf(object).Elem()
	return decoder{kind, goType, strings.HasPrefix(goType.PkgPath(), "k8s.io/api/")}, nil
}

// empty returns a new object. As in controller-runtime, a typed one does not state its kind.
func (d decoder) empty() client.Object {
	object := reflect.New(d.goType).Interface().(client.Object)
	if d.kind.form != typedForm {
		object.GetObjectKind().SetGroupVersionKind(d.kind.gvk)
	}
	return object
}

// buffers spares the garbage collector a copy of each object's JSON.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (d decoder) decode(text string) (client.Object, error) {
	// An operator's own UnmarshalJSON may keep the bytes that it is given.
	if !d.builtIn {
		return d.decodeBytes([]byte(text))
	}
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	buffer.WriteString(text)
	return d.decodeBytes(buffer.Bytes())
}

func (d decoder) decodeBytes(text []byte) (client.Object, error) {
	object := d.empty()
	if content, ok := object.(*unstructured.Unstructured); ok {
		return object, utiljson.Unmarshal(text, &content.Object)
	}
	if !d.builtIn || jsonv2.Unmarshal(text, object, fastOptions) != nil {
		object = d.empty()
		if err := utiljson.Unmarshal(text, object); err != nil {
			return nil, err
		}
	}
	if d.kind.form == typedForm {
		object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	}
	return object, nil
}
