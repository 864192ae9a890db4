<?xml version="1.0" encoding="UTF-8"?>
<!-- Written by widtune -->
<alto xmlns="http://www.loc.gov/standards/alto/ns-v4#">
  <Description>
    <MeasurementUnit>pixel</MeasurementUnit>
    <sourceImageInformation><fileName>{{ name }}</fileName></sourceImageInformation>
  </Description>
  <Tags>
    <OtherTag ID="main" LABEL="MainZone"/>
    {%- for region in answer.regions %}{% if region.writer is not none %}
    <RoleTag ID="writer{{ loop.index }}" TYPE="writer" LABEL="{{ region.writer }}" DESCRIPTION="probability {{ region.candidates[0].probability }}"/>
    {%- endif %}{% endfor %}
  </Tags>
  <Layout>
    <Page ID="page" PHYSICAL_IMG_NR="{{ answer.page }}" WIDTH="{{ answer.size[0] }}" HEIGHT="{{ answer.size[1] }}">
      <PrintSpace HPOS="0" VPOS="0" WIDTH="{{ answer.size[0] }}" HEIGHT="{{ answer.size[1] }}">
        {%- for region in answer.regions %}{% set xs = region.polygon | map("first") | list %}{% set ys = region.polygon | map("last") | list %}
        <TextBlock ID="region{{ loop.index }}" TAGREFS="main{% if region.writer is not none %} writer{{ loop.index }}{% endif %}" HPOS="{{ xs | min }}" VPOS="{{ ys | min }}" WIDTH="{{ xs | max - xs | min }}" HEIGHT="{{ ys | max - ys | min }}">
          <Shape><Polygon POINTS="{{ region.polygon | map('join', ' ') | join(' ') }}"/></Shape>
        </TextBlock>
        {%- endfor %}
      </PrintSpace>
    </Page>
  </Layout>
</alto>
