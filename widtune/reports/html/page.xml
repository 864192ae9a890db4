<?xml version="1.0" encoding="UTF-8"?>
<!-- Written by widtune -->
<PcGts xmlns="http://schema.primaresearch.org/PAGE/gts/pagecontent/2019-07-15">
  <Metadata><Creator>widtune</Creator><Created>{{ now }}</Created><LastChange>{{ now }}</LastChange></Metadata>
  <Page imageFilename="{{ name }}" imageWidth="{{ answer.size[0] }}" imageHeight="{{ answer.size[1] }}">
    {%- for region in answer.regions %}
    <TextRegion id="region{{ loop.index }}" type="paragraph">
      <Coords points="{{ region.polygon | map('join', ',') | join(' ') }}"/>
      <UserDefined>
        <UserAttribute name="hand" type="xsd:integer" value="{{ region.hand }}"/>
        {%- if region.writer is not none %}
        <UserAttribute name="writer" type="xsd:string" value="{{ region.writer }}"/>
        <UserAttribute name="probability" type="xsd:float" value="{{ region.candidates[0].probability }}"/>
        {%- endif %}
      </UserDefined>
    </TextRegion>
    {%- endfor %}
  </Page>
</PcGts>
