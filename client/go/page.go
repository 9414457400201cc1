// A sorted list, whole or a page at a time.

package informerd

import (
	"context"
	"io"

	pb "informerd/client/go/informerdv1"
)

// PageOptions give the order of [Client.Page], and say which page to read. [Query.Limit] caps all
// pages together.
type PageOptions struct {
	// SortBy is a path, or "cel(EXPRESSION)". Numbers, quantities and times sort as what they are.
	// Empty means the apiserver's order.
	SortBy string
	// Reverse turns the whole order round.
	Reverse bool
	// PageSize is the most objects in the page; 0 means all that are left.
	PageSize uint32
	// PageToken is a [Page.NextPageToken] of the same query and order. If its snapshot is gone, the
	// error is [ErrAborted] with the reason "PAGE_EXPIRED": start again with no token.
	PageToken string
}

// A Page is a part of one snapshot, or all of it.
type Page struct {
	Objects []*Object
	// Total is how many objects of the snapshot match, whatever the limit is.
	Total uint64
	// NextPageToken is empty on the last page.
	NextPageToken string
	State         State
}

// Page returns the matching objects in a chosen order: all of them, or one page. All pages are of one
// snapshot.
func (c *Client) Page(ctx context.Context, q Query, o PageOptions) (*Page, error) {
	stream, err := c.query.Page(ctx, &pb.PageRequest{
		Resource: q.Resource, Namespace: q.Namespace, CachedScope: q.CachedScope, Filter: q.Filter,
		LabelSelector: q.LabelSelector, FieldSelector: q.FieldSelector, CacheSelected: q.CacheSelected,
		Fields: q.Fields, KeysOnly: q.KeysOnly, AsStruct: q.AsStruct, Consistent: q.Consistent,
		MinResourceVersion: q.MinResourceVersion, GoneUid: q.GoneUID, MaxStaleness: duration(q.MaxStaleness),
		Limit: q.Limit, SortBy: o.SortBy, Reverse: o.Reverse, PageSize: o.PageSize, PageToken: o.PageToken,
	})
	if err != nil {
		return nil, fromStatus(err)
	}
	var page Page
	for {
		part, err := stream.Recv()
		if err == io.EOF {
			break
		}
		if err != nil {
			return nil, orTooOld(fromStatus(err), "pages")
		}
		for _, object := range part.Objects {
			page.Objects = append(page.Objects, newObject(object))
		}
		page.Total = part.Total
		page.NextPageToken = part.NextPageToken
		page.State = newState(part.State)
	}
	if err := c.checkAnswer(q, page.State); err != nil {
		return nil, err
	}
	return &page, nil
}
