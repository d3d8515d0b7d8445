package blob

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/encoding/httpbinding"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/errgroup"

	"github.com/freshetdb/freshet/internal/fault"
)

const (
	// maxRequestBytes is the most that S3 takes, or copies, in one request.
	maxRequestBytes = 5 << 30
	// maxRenamed is how many objects a folder may have if it is to be renamed, so many at once.
	maxRenamed, renamesAtOnce = 1000, 16
)

// sending has a request carry a draft's attributes and its condition.
func sending(draft Draft) func(*s3.Options) {
	headers := draft.Attributes.With(Attributes{ETag: ""})
	if draft.Content != nil {
		delete(headers, ChecksumType) // only an upload in parts has a choice
	}
	sum, _ := hex.DecodeString(draft.Attributes[ETag])
	if draft.Over != nil && *draft.Over == "" {
		headers["if-none-match"] = "*"
	} else if draft.Over != nil {
		headers["if-match"] = `"` + *draft.Over + `"`
	}
	return func(options *s3.Options) {
		// The signature covers the MD5, which spares a second pass over the content.
		if len(sum) > 0 && draft.Content != nil {
			headers["content-md5"] = base64.StdEncoding.EncodeToString(sum)
			options.APIOptions = append(options.APIOptions, v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)
		}
		for name, value := range headers {
			options.APIOptions = append(options.APIOptions, smithyhttp.SetHeaderValue(name, value))
		}
	}
}

func etagOf(quoted *string) Attributes {
	return Attributes{ETag: strings.Trim(aws.ToString(quoted), `"`)}
}

func (b *bucket) Look(ctx context.Context, key string) (Object, error) {
	head, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: b.name, Key: &key, ChecksumMode: types.ChecksumModeEnabled})
	if err != nil {
		return Object{}, refusal("find", key, err)
	}
	headers := Attributes{}
	for name, values := range awsmiddleware.GetRawResponse(head.ResultMetadata).(*smithyhttp.Response).Header {
		headers[strings.ToLower(name)] = strings.Join(values, ",")
	}
	object := Object{Key: key, Size: aws.ToInt64(head.ContentLength), Modified: aws.ToTime(head.LastModified), Version: aws.ToString(head.ETag)}
	object.Attributes = headers.Given(true).With(etagOf(head.ETag)).With(ChecksumIn(head))
	// Not every store says which kind it is.
	if _, checksum := object.Attributes.Checksum(); strings.Contains(checksum, "-") {
		object.Attributes[ChecksumType] = string(types.ChecksumTypeComposite)
	} else if checksum != "" {
		object.Attributes[ChecksumType] = string(types.ChecksumTypeFullObject)
	}
	if aws.ToInt32(head.TagCount) > 0 {
		tagging, err := b.client.GetObjectTagging(ctx, &s3.GetObjectTaggingInput{Bucket: b.name, Key: &key})
		if err != nil {
			return Object{}, refusal("read the tags of", key, err)
		}
		tags := url.Values{}
		for _, tag := range tagging.TagSet {
			tags.Set(aws.ToString(tag.Key), aws.ToString(tag.Value))
		}
		object.Attributes[Tags] = tags.Encode()
	}
	return object, nil
}

func (b *bucket) Page(ctx context.Context, query Query) (page Page, err error) {
	request := &s3.ListObjectsV2Input{Bucket: b.name, Prefix: &query.Prefix, MaxKeys: new(int32(query.Limit + 1))}
	if query.Delimiter != "" {
		request.Delimiter = &query.Delimiter
	}
	if query.After >= query.Prefix && query.After != "" {
		request.StartAfter = &query.After
	}
	err = b.pages(ctx, request, func(objects []Object) bool {
		for i, object := range objects {
			objects[i].Attributes = etagOf(&object.Version)
		}
		slices.SortFunc(objects, byKey)
		return !slices.ContainsFunc(objects, func(object Object) bool { return !page.add(query, object) })
	})
	return page, refusal("list", "/"+query.Prefix, err)
}

func (b *bucket) Write(ctx context.Context, key string, draft Draft) (err error) {
	if draft.Content.Size() > maxRequestBytes {
		return refusal("write", key, b.putParts(ctx, key, draft))
	}
	_, err = b.client.PutObject(ctx, &s3.PutObjectInput{Bucket: b.name, Key: &key, Body: draft.Content}, sending(draft))
	return refusal("write", key, err)
}

// copy replaces the attributes if it is given any.
func (b *bucket) copy(ctx context.Context, from Object, to string, attributes Attributes) error {
	if from.Size > maxRequestBytes {
		return fault.New(fault.Unsupported, "S3 cannot rename %s, or change its attributes, since it has more than 5 GiB", from.Key)
	}
	request := &s3.CopyObjectInput{Bucket: b.name, Key: &to, CopySource: new(httpbinding.EscapePath(*b.name+"/"+from.Key, false)), CopySourceIfMatch: &from.Version}
	if attributes != nil {
		request.MetadataDirective, request.TaggingDirective = types.MetadataDirectiveReplace, types.TaggingDirectiveReplace
	}
	_, err := b.client.CopyObject(ctx, request, sending(Draft{Attributes: attributes}))
	return err
}

func (b *bucket) Annotate(ctx context.Context, object Object, attributes Attributes) error {
	untagged := Attributes{Tags: ""}
	if !maps.Equal(attributes.With(untagged), object.Attributes.With(untagged)) {
		return refusal("change", object.Key, b.copy(ctx, object, object.Key, attributes.Given(true)))
	}
	tags, err := url.ParseQuery(attributes[Tags])
	tagging := &types.Tagging{TagSet: []types.Tag{}}
	for name := range tags {
		tagging.TagSet = append(tagging.TagSet, types.Tag{Key: &name, Value: new(tags.Get(name))})
	}
	if err == nil {
		_, err = b.client.PutObjectTagging(ctx, &s3.PutObjectTaggingInput{Bucket: b.name, Key: &object.Key, Tagging: tagging})
	}
	return refusal("tag", object.Key, err)
}

func (b *bucket) Remove(ctx context.Context, _, key string) error {
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: b.name, Key: &key})
	return refusal("delete", key, err)
}

// Rename deletes nothing before all is copied.
func (b *bucket) Rename(ctx context.Context, from Object, to string) (err error) {
	page := Page{Objects: []Object{from}}
	if from.Folder {
		page, err = b.Page(ctx, Query{Prefix: from.Key + "/", Limit: maxRenamed})
	}
	if page.More || slices.ContainsFunc(page.Objects, func(object Object) bool { return object.Size > maxRequestBytes }) {
		return fault.New(fault.Unsupported, "in S3, a rename can move up to %d objects of up to 5 GiB; copy %s instead", maxRenamed, from.Key)
	}
	for _, step := range []func(Object) error{
		func(object Object) error { return b.copy(ctx, object, to+object.Key[len(from.Key):], nil) },
		func(object Object) error { return b.Remove(ctx, "", object.Key) },
	} {
		var steps errgroup.Group
		steps.SetLimit(renamesAtOnce)
		for i := 0; i < len(page.Objects) && err == nil; i++ {
			steps.Go(func() error { return step(page.Objects[i]) })
		}
		err = cmp.Or(err, steps.Wait())
	}
	return refusal("rename", from.Key, err)
}

// pages pages by itself, since the SDK's paginator takes a broken chain of pages for its end. The key of a Folder ends with the delimiter.
func (b *bucket) pages(ctx context.Context, request *s3.ListObjectsV2Input, take func([]Object) (more bool)) error {
	request.EncodingType = types.EncodingTypeUrl
	for seen := map[string]bool{"": true}; ; {
		page, err := b.client.ListObjectsV2(ctx, request)
		if err != nil {
			return err
		}
		var objects []Object
		for _, common := range page.CommonPrefixes {
			objects = append(objects, Object{Key: aws.ToString(common.Prefix), Folder: true})
		}
		for _, item := range page.Contents {
			objects = append(objects, Object{Key: aws.ToString(item.Key), Size: aws.ToInt64(item.Size), Modified: aws.ToTime(item.LastModified), Version: aws.ToString(item.ETag)})
		}
		for i := 0; i < len(objects) && page.EncodingType == types.EncodingTypeUrl && err == nil; i++ {
			objects[i].Key, err = url.QueryUnescape(objects[i].Key)
		}
		switch token := aws.ToString(page.NextContinuationToken); {
		case err != nil || !take(objects) || !aws.ToBool(page.IsTruncated):
			return err
		case seen[token] || len(seen) > maxObjects:
			return errors.New("the listing goes on, but its next page is not a new one")
		default:
			seen[token], request.ContinuationToken = true, &token
		}
	}
}
