package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/valyala/fasthttp"
	"github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"

	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/mount"
)

// body is written by the server with WriteTo alone.
type body struct{ *cache.Reader }

func (body) Read([]byte) (int, error) { return 0, errors.ErrUnsupported }

// answer returns what a GET says of an object, and the span that it sends.
func (g *gateway) answer(ctx context.Context, tree mount.Tree, input *s3.GetObjectInput, object blob.Object) (out *s3.GetObjectOutput, span cache.Span, err error) {
	attribute := func(name string) *string { return optional(object.Attributes[name]) }
	out = &s3.GetObjectOutput{
		ETag: quoted(object.ETag()), LastModified: &object.Modified, AcceptRanges: new("bytes"), ContentLength: &span.Length, Metadata: map[string]string{},
		ContentType: cmp.Or(attribute("content-type"), new("binary/octet-stream")), ContentEncoding: attribute("content-encoding"), ContentLanguage: attribute("content-language"),
		ContentDisposition: attribute("content-disposition"), CacheControl: attribute("cache-control"), ExpiresString: attribute("expires"),
	}
	conditions := backend.PreConditions{IfMatch: input.IfMatch, IfNoneMatch: input.IfNoneMatch, IfModSince: input.IfModifiedSince, IfUnmodeSince: input.IfUnmodifiedSince}
	request := ctx.(*fasthttp.RequestCtx)
	if err := cmp.Or(checkVersion(input.VersionId), backend.EvaluatePreconditions(object.ETag(), object.Modified, conditions)); err != nil {
		request.Response.Header.Set("ETag", *out.ETag)
		return nil, span, err
	}
	wanted := aws.ToString(input.Range)
	if unless := string(request.Request.Header.Peek("If-Range")); unless != "" && unless != *out.ETag {
		wanted = ""
	}
	var ranged bool
	checksum := object.Attributes
	if span.Offset, span.Length, ranged, err = backend.ParseObjectRange(object.Size, wanted); ranged {
		checksum = nil
	} else if number := aws.ToInt32(input.PartNumber); number > 0 && err == nil {
		span, checksum, out.PartsCount, err = g.partOf(tree, object, number)
		ranged = span.Length > 0
	}
	if ranged {
		out.ContentRange = new(fmt.Sprintf("bytes %d-%d/%d", span.Offset, span.End()-1, object.Size))
	}
	if algorithm, _ := checksum.Checksum(); algorithm != "" && input.ChecksumMode == types.ChecksumModeEnabled {
		checksum.PutChecksum(out)
		out.ChecksumType = types.ChecksumType(object.Attributes[blob.ChecksumType])
	}
	for name, value := range object.Attributes {
		if name, found := strings.CutPrefix(name, blob.MetadataPrefix); found {
			out.Metadata[name] = value
		}
	}
	if tags := tagsOf(object); len(tags) > 0 {
		out.TagCount = new(int32(len(tags)))
	}
	return out, span, err
}

// partOf takes an object whose parts are not known for a single one, and then gives no count.
func (g *gateway) partOf(tree mount.Tree, object blob.Object, number int32) (span cache.Span, checksum blob.Attributes, count *int32, err error) {
	parts, err := tree.Parts(g.ctx, object)
	if count = new(int32(len(parts))); parts == nil {
		parts, count = []blob.Object{object}, nil
	}
	if int(number) > len(parts) {
		return span, nil, nil, cmp.Or[error](err, s3err.GetInvalidPartErr("", number, ""))
	}
	for _, part := range parts[:number] {
		span, checksum = cache.Span{Offset: span.End(), Length: part.Size}, part.Attributes
	}
	return span, checksum, count, err
}

func (g *gateway) GetObject(ctx context.Context, input *s3.GetObjectInput) (out *s3.GetObjectOutput, err error) {
	defer g.restate(&err, s3err.ErrNoSuchKey)
	tree, err := g.source(ctx, input.Bucket, input.Key)
	if err != nil {
		return nil, err
	}
	if out, err = g.leaveToFront(ctx, tree, input); out != nil || err != nil {
		return out, err
	}
	reader, err := tree.Read(g.ctx, *input.Key, func(object blob.Object) (span cache.Span, err error) {
		out, span, err = g.answer(ctx, tree, input, object)
		return span, err
	})
	if err != nil {
		return nil, err
	}
	out.Body = body{reader}
	return out, nil
}

func (g *gateway) look(ctx context.Context, bucket, key, version *string) (_ mount.Tree, _ blob.Object, err error) {
	defer g.restate(&err, s3err.ErrNoSuchKey)
	tree, err := g.source(ctx, bucket, key)
	if err = cmp.Or(err, checkVersion(version)); err != nil {
		return tree, blob.Object{}, err
	}
	file, err := tree.Look(g.ctx, *key)
	if file.Folder {
		err = fault.New(fault.UnknownFile, "it is a folder")
	}
	return tree, file.Object.Object, err
}

func (g *gateway) HeadObject(ctx context.Context, input *s3.HeadObjectInput) (*s3.HeadObjectOutput, error) {
	tree, object, err := g.look(ctx, input.Bucket, input.Key, input.VersionId)
	if err != nil {
		return nil, err
	}
	got, _, err := g.answer(ctx, tree, &s3.GetObjectInput{
		IfMatch: input.IfMatch, IfNoneMatch: input.IfNoneMatch, IfModifiedSince: input.IfModifiedSince, IfUnmodifiedSince: input.IfUnmodifiedSince,
		Range: input.Range, PartNumber: input.PartNumber, ChecksumMode: input.ChecksumMode,
	}, object)
	if err != nil {
		return nil, err
	}
	out := &s3.HeadObjectOutput{
		ETag: got.ETag, LastModified: got.LastModified, AcceptRanges: got.AcceptRanges, ContentLength: got.ContentLength, ContentRange: got.ContentRange, Metadata: got.Metadata,
		ContentType: got.ContentType, ContentEncoding: got.ContentEncoding, ContentLanguage: got.ContentLanguage, ContentDisposition: got.ContentDisposition,
		CacheControl: got.CacheControl, ExpiresString: got.ExpiresString, TagCount: got.TagCount, PartsCount: got.PartsCount, ChecksumType: got.ChecksumType,
	}
	blob.ChecksumIn(got).PutChecksum(out)
	return out, nil
}

func (g *gateway) GetObjectAttributes(ctx context.Context, input *s3.GetObjectAttributesInput) (s3response.GetObjectAttributesResponse, error) {
	tree, object, err := g.look(ctx, input.Bucket, input.Key, input.VersionId)
	out := s3response.GetObjectAttributesResponse{ETag: new(object.ETag()), ObjectSize: &object.Size, LastModified: &object.Modified, StorageClass: types.StorageClassStandard}
	if algorithm, _ := object.Attributes.Checksum(); algorithm != "" {
		out.Checksum = &types.Checksum{ChecksumType: types.ChecksumType(object.Attributes[blob.ChecksumType])}
		object.Attributes.PutChecksum(out.Checksum)
	}
	if err != nil || !slices.Contains(input.ObjectAttributes, types.ObjectAttributesObjectParts) {
		return out, err
	}
	parts, err := tree.Parts(g.ctx, object)
	if g.restate(&err, s3err.ErrNoSuchKey); parts != nil {
		out.ObjectParts = pageOf(parts, input)
	}
	return out, err
}

func pageOf(parts []blob.Object, input *s3.GetObjectAttributesInput) *s3response.ObjectParts {
	after, _ := strconv.Atoi(aws.ToString(input.PartNumberMarker)) // the first page has none
	page := &s3response.ObjectParts{PartsCount: new(int32(len(parts))), PartNumberMarker: after, MaxParts: int(cmp.Or(aws.ToInt32(input.MaxParts), mount.MaxPage))}
	for at := max(after, 0); at < len(parts) && len(page.Parts) < page.MaxParts; at++ {
		part := types.ObjectPart{PartNumber: new(int32(at + 1)), Size: &parts[at].Size}
		parts[at].Attributes.PutChecksum(&part)
		page.Parts, page.NextPartNumberMarker, page.IsTruncated = append(page.Parts, part), at+1, at+1 < len(parts)
	}
	return page
}

func tagsOf(object blob.Object) map[string]string {
	parsed, _ := url.ParseQuery(object.Attributes[blob.Tags]) // it was checked when it was stored
	tags := make(map[string]string, len(parsed))
	for name := range parsed {
		tags[name] = parsed.Get(name)
	}
	return tags
}

func (g *gateway) GetObjectTagging(ctx context.Context, bucket, key, version string) (map[string]string, error) {
	_, object, err := g.look(ctx, &bucket, &key, &version)
	return tagsOf(object), err
}
