package s3

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3api/middlewares"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"
	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/mount"
)

const (
	// maxObjectBytes is S3's limit for one request.
	maxObjectBytes = 5 << 30
	deletesAtOnce  = 16
)

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// given returns the attributes of a request. headers are in the order of blob.ContentHeaders.
func given(metadata map[string]string, tagging *string, headers ...*string) (blob.Attributes, error) {
	attributes := blob.Attributes{blob.Tags: aws.ToString(tagging)}
	for i, name := range blob.ContentHeaders {
		attributes[name] = aws.ToString(headers[i])
	}
	// That is how the request came, and not what the object is.
	codings := slices.DeleteFunc(strings.Split(attributes["content-encoding"], ","), func(coding string) bool { return strings.TrimSpace(coding) == utils.AwsChunkedEncoding })
	attributes["content-encoding"] = strings.TrimSpace(strings.Join(codings, ","))
	for name, value := range metadata {
		attributes[blob.MetadataPrefix+strings.ToLower(name)] = value
	}
	_, err := backend.ParseObjectTags(attributes[blob.Tags])
	return attributes.With(nil), err
}

func hashType(algorithm string) utils.HashType {
	return utils.HashType(strings.ToLower(algorithm))
}

// spooled passes step some content once all of that has come, with its checksum if it is given an algorithm.
func spooled(tree mount.Tree, algorithm string, fill func(io.Writer) error, step func(*mount.Spool, blob.Attributes) error) error {
	spool := tree.NewSpool()
	defer spool.Close()
	if algorithm == "" {
		if err := fill(spool); err != nil {
			return err
		}
		return step(spool, nil)
	}
	sum, err := utils.NewHash(hashType(algorithm))
	if err == nil {
		err = fill(io.MultiWriter(spool, sum))
	}
	if err != nil {
		return err
	}
	return step(spool, blob.Attributes{blob.ChecksumPrefix + strings.ToLower(algorithm): utils.Base64SumString(sum.Sum(nil))})
}

// receive is spooled for a request's body, which must have its length and pass each check that it carries. request has the checksum's header.
func receive(tree mount.Tree, request any, content io.Reader, length *int64, algorithm string, step func(*mount.Spool, blob.Attributes) error) error {
	if aws.ToInt64(length) > maxObjectBytes {
		return s3err.GetEntityTooLargeErr(*length, maxObjectBytes)
	}
	named, expected := blob.ChecksumIn(request).Checksum()
	if trailed, ok := content.(middlewares.ChecksumReader); ok {
		named = cmp.Or(strings.ToUpper(trailed.Algorithm()), named)
	}
	algorithm = cmp.Or(named, algorithm)
	return spooled(tree, algorithm, func(to io.Writer) error {
		buffer := buffers.Get().(*[256 << 10]byte)
		defer buffers.Put(buffer)
		// The library's checks come with the end of the body.
		read, err := io.CopyBuffer(to, io.LimitReader(content, aws.ToInt64(length)+1), buffer[:])
		if _, refused := errors.AsType[s3err.S3Error](err); !refused && (fault.Is(err, fault.Internal) || err == nil && read != aws.ToInt64(length)) {
			return s3err.GetAPIError(s3err.ErrIncompleteBody)
		}
		return err
	}, func(spool *mount.Spool, checksum blob.Attributes) error {
		if _, found := checksum.Checksum(); expected != "" && found != expected {
			return s3err.GetChecksumBadDigestErr(types.ChecksumAlgorithm(algorithm))
		}
		return step(spool, checksum)
	})
}

// conditionOf is that of a write; nil if it has none.
func conditionOf(ifMatch, ifNoneMatch *string) mount.Condition {
	if ifMatch == nil && ifNoneMatch == nil {
		return nil
	}
	return func(current *blob.Object) error {
		if current == nil && ifMatch != nil {
			return s3err.GetAPIError(s3err.ErrNoSuchKey)
		} else if current == nil {
			return nil
		}
		err := backend.EvaluatePreconditions(current.ETag(), current.Modified, backend.PreConditions{IfMatch: ifMatch, IfNoneMatch: ifNoneMatch})
		if errors.Is(err, s3err.GetAPIError(s3err.ErrNotModified)) {
			return s3err.GetPreconditionFailedErr(s3err.ConditionIfNoneMatch)
		}
		return err
	}
}

// whole says of a checksum, if there is one, that it is of all of the object.
func whole(checksum blob.Attributes) blob.Attributes {
	if checksum == nil {
		return nil
	}
	return checksum.With(blob.Attributes{blob.ChecksumType: string(types.ChecksumTypeFullObject)})
}

func (g *gateway) PutObject(ctx context.Context, input s3response.PutObjectInput) (out s3response.PutObjectOutput, err error) {
	defer g.restate(&err, s3err.ErrNoSuchBucket)
	tree, err := g.tree(ctx, input.Bucket, auth.Write)
	attributes, invalid := given(input.Metadata, input.Tagging, input.ContentType, input.ContentEncoding, input.ContentDisposition, input.ContentLanguage, input.CacheControl, input.Expires)
	if err = cmp.Or(err, invalid); err != nil {
		return out, err
	}
	err = receive(tree, &input, input.Body, input.ContentLength, string(input.ChecksumAlgorithm), func(spool *mount.Spool, checksum blob.Attributes) error {
		made, err := tree.Write(g.ctx, *input.Key, spool, attributes.With(whole(checksum)), conditionOf(input.IfMatch, input.IfNoneMatch))
		if err == nil {
			out = s3response.PutObjectOutput{ETag: *quoted(made.ETag()), ChecksumType: types.ChecksumType(whole(checksum)[blob.ChecksumType])}
			checksum.PutChecksum(&out)
		}
		return err
	})
	return out, err
}

// openCopy reads the source of a copy, all of it unless a range is given.
func (g *gateway) openCopy(ctx context.Context, source, wanted *string, conditions backend.PreConditions) (*cache.Reader, error) {
	bucket, key, version, err := backend.ParseCopySource(*source)
	if err = cmp.Or(err, checkVersion(&version)); err != nil {
		return nil, err
	}
	tree, err := g.source(ctx, &bucket, &key)
	if err != nil {
		return nil, err
	}
	reader, err := tree.Read(g.ctx, key, func(object blob.Object) (span cache.Span, err error) {
		if span.Offset, span.Length, err = backend.ParseCopySourceRange(object.Size, aws.ToString(wanted)); span.Length > maxObjectBytes {
			err = s3err.GetCopySourceObjectTooLargeErr(maxObjectBytes)
		} else if _, _, malformed := backend.ParseCopySourceRange(1<<62, aws.ToString(wanted)); err != nil && malformed == nil {
			err = s3err.GetInvalidRangeErr(*wanted, object.Size)
		}
		return span, cmp.Or(backend.EvaluateCopySourcePreconditions(object.ETag(), object.Modified, conditions), err)
	})
	g.restate(&err, s3err.ErrNoSuchKey)
	return reader, err
}

func copying(reader *cache.Reader) func(io.Writer) error {
	return func(to io.Writer) error {
		_, err := reader.WriteTo(to)
		return err
	}
}

func (g *gateway) CopyObject(ctx context.Context, input s3response.CopyObjectInput) (out s3response.CopyObjectOutput, err error) {
	defer g.restate(&err, s3err.ErrNoSuchKey)
	tree, err := g.tree(ctx, input.Bucket, auth.Write)
	asked, invalid := given(input.Metadata, input.Tagging, input.ContentType, input.ContentEncoding, input.ContentDisposition, input.ContentLanguage, input.CacheControl, input.Expires)
	if err = cmp.Or(err, invalid); err != nil {
		return out, err
	}
	reader, err := g.openCopy(ctx, input.CopySource, nil, backend.PreConditions{
		IfMatch: input.CopySourceIfMatch, IfNoneMatch: input.CopySourceIfNoneMatch, IfModSince: input.CopySourceIfModifiedSince, IfUnmodeSince: input.CopySourceIfUnmodifiedSince,
	})
	if err != nil {
		return out, err
	}
	defer reader.Close()
	attributes, tags := reader.Attributes.Given(true), reader.Attributes[blob.Tags]
	if input.TaggingDirective == types.TaggingDirectiveReplace {
		tags = asked[blob.Tags]
	}
	if input.MetadataDirective == types.MetadataDirectiveReplace {
		attributes = asked
	} else if bucket, key, _, _ := backend.ParseCopySource(*input.CopySource); bucket == *input.Bucket && key == *input.Key {
		return out, s3err.GetAPIError(s3err.ErrInvalidCopyDest)
	}
	algorithm, _ := reader.Attributes.Checksum()
	err = spooled(tree, cmp.Or(string(input.ChecksumAlgorithm), algorithm), copying(reader), func(spool *mount.Spool, checksum blob.Attributes) error {
		made, err := tree.Write(g.ctx, *input.Key, spool, attributes.With(whole(checksum)).With(blob.Attributes{blob.Tags: tags}), conditionOf(input.IfMatch, input.IfNoneMatch))
		out.CopyObjectResult = &s3response.CopyObjectResult{ETag: quoted(made.ETag()), LastModified: &made.Modified, ChecksumType: types.ChecksumType(whole(checksum)[blob.ChecksumType])}
		checksum.PutChecksum(out.CopyObjectResult)
		return err
	})
	return out, err
}

func (g *gateway) PutObjectTagging(ctx context.Context, bucket, key, version string, tags map[string]string) (err error) {
	defer g.restate(&err, s3err.ErrNoSuchKey)
	tree, err := g.tree(ctx, &bucket, auth.Write)
	if err = cmp.Or(err, checkVersion(&version)); err != nil {
		return err
	}
	all := url.Values{}
	for name, value := range tags {
		all.Set(name, value)
	}
	return tree.Annotate(g.ctx, key, blob.Attributes{blob.Tags: all.Encode()})
}

func (g *gateway) DeleteObjectTagging(ctx context.Context, bucket, key, version string) error {
	return g.PutObjectTagging(ctx, bucket, key, version, nil)
}

func (g *gateway) delete(tree mount.Tree, key, version *string, conditions backend.ObjectDeletePreconditions) (err error) {
	defer g.restate(&err, s3err.ErrNoSuchKey)
	var condition mount.Condition
	if conditions.IsSet() {
		condition = func(current *blob.Object) error {
			if current == nil {
				return nil
			}
			return backend.EvaluateObjectDeletePreconditions(current.ETag(), current.Modified, current.Size, conditions)
		}
	}
	if err := checkVersion(version); err != nil {
		return err
	}
	return tree.Delete(g.ctx, aws.ToString(key), condition)
}

func (g *gateway) DeleteObject(ctx context.Context, input *s3.DeleteObjectInput) (_ *s3.DeleteObjectOutput, err error) {
	defer g.restate(&err, s3err.ErrNoSuchKey)
	tree, err := g.tree(ctx, input.Bucket, auth.Write)
	if err == nil {
		err = g.delete(tree, input.Key, input.VersionId, backend.ObjectDeletePreconditions{IfMatch: input.IfMatch, IfMatchLastModTime: input.IfMatchLastModifiedTime, IfMatchSize: input.IfMatchSize})
	}
	return &s3.DeleteObjectOutput{}, err
}

func (g *gateway) DeleteObjects(ctx context.Context, input *s3.DeleteObjectsInput) (result s3response.DeleteResult, err error) {
	defer g.restate(&err, s3err.ErrNoSuchKey)
	tree, err := g.tree(ctx, input.Bucket, auth.Write)
	if err != nil {
		return result, err
	}
	var deleting errgroup.Group
	deleting.SetLimit(deletesAtOnce)
	failures := make([]error, len(input.Delete.Objects))
	for i, o := range input.Delete.Objects {
		deleting.Go(func() error {
			failures[i] = g.delete(tree, o.Key, o.VersionId, backend.ObjectDeletePreconditions{IfMatch: o.ETag, IfMatchLastModTime: o.LastModifiedTime, IfMatchSize: o.Size})
			return nil
		})
	}
	_ = deleting.Wait() // each has its own answer
	for i, o := range input.Delete.Objects {
		if failure, failed := errors.AsType[s3err.S3Error](failures[i]); failed {
			result.Error = append(result.Error, types.Error{Key: o.Key, Code: new(failure.BaseError().Code), Message: new(failure.BaseError().Description)})
		} else {
			result.Deleted = append(result.Deleted, types.DeletedObject{Key: o.Key, VersionId: o.VersionId})
		}
	}
	return result, nil
}
